/* Preloaded into a rank, it makes one step of libibverbs or libfabric fail. All else is the real library.
 *
 *   FAULT        the function that fails
 *   FAULT_AFTER  how many calls of it succeed first (0)
 *   FAULT_ERRNO  the error of a call that makes an object (EIO)
 *   FAULT_RANK   the only rank on which it fails (all)
 *
 * It also denies memfd_create, so that ranks cannot share memory. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

__attribute__((constructor)) static void deny_shared_memory(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) abort();
}

static int is_chosen(const char *step) {
    const char *fault = getenv("FAULT"), *rank = getenv("FAULT_RANK"), *own = getenv("MPI_LITE_RANK");
    return fault && !strcmp(fault, step) && (!rank || (own && !strcmp(rank, own)));
}

static int fails(const char *step) {
    static int calls;
    const char *after = getenv("FAULT_AFTER");
    return is_chosen(step) && calls++ >= (after ? atoi(after) : 0);
}

/* Stands in for any exported function: none takes more than six words. */
static long (*exported)(long, long, long, long, long, long);

static long faulty(long a, long b, long c, long d, long e, long f) {
    const char *step = getenv("FAULT"), *error = getenv("FAULT_ERRNO");
    if (!fails(step)) return exported(a, b, c, d, e, f);
    errno = error ? atoi(error) : EIO;
    if (step[0] == 'f') return -EIO;
    return strstr(step, "query") || strstr(step, "modify") ? EIO : 0;
}

/* The other steps of libfabric are entries in tables, which are swapped for copies as objects appear. */
#define SWAP(table)              \
    static typeof(*table) copy;  \
    copy = *table, table = &copy
static int refuse() { return -EIO; }
#define BREAK(step, entry) \
    if (is_chosen(step)) copy.entry = (typeof(copy.entry))refuse

static typeof(fi_fabric) *real_fabric;
static struct fi_ops_fabric fabric_calls;
static struct fi_ops_domain domain_calls;

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **made, void *context) {
    int code = domain_calls.endpoint(domain, info, made, context);
    if (code) return code;
    { SWAP((*made)->fid.ops); BREAK("fi_ep_bind", bind); BREAK("fi_enable", control); }
    { SWAP((*made)->cm); BREAK("fi_getname", getname); }
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **made, void *context) {
    int code = fabric_calls.domain(fabric, info, made, context);
    if (code) return code;
    domain_calls = *(*made)->ops;
    { SWAP((*made)->mr); BREAK("fi_mr_reg", reg); }
    SWAP((*made)->ops);
    copy.endpoint = open_endpoint;
    BREAK("fi_av_open", av_open);
    BREAK("fi_cq_open", cq_open);
    BREAK("fi_endpoint", endpoint);
    return 0;
}

static int open_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **made, void *context) {
    int code = real_fabric(attributes, made, context);
    if (code) return code;
    fabric_calls = *(*made)->ops;
    SWAP((*made)->ops);
    copy.domain = open_domain;
    BREAK("fi_domain", domain);
    return 0;
}

void *dlsym(void *library, const char *name) {
    void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    void *found = real(library, name);
    if (found && is_chosen(name)) return exported = found, (void *)faulty;
    if (found && getenv("FAULT") && !strcmp(name, "fi_fabric")) return real_fabric = found, (void *)open_fabric;
    return found;
}
