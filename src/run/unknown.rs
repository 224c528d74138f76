//! What to tell the user about an option that `mpi-lite run` does not have.

/// Options of Open MPI and Hydra, and what to do in their place.
const REPLACEMENTS: [(&[&str], &str); 19] = [
    (&["default-hostfile"], "use --hostfile"),
    (&["bynode", "rr"], "use --map-by node"),
    (&["byslot", "bycore", "bysocket"], "use --map-by slot, core or socket"),
    (&["bind-to-core", "bind-to-socket", "bind-to-none", "binding"], "use --bind-to"),
    (&["grr"], "use -ppn"),
    (&["cpus-per-proc", "cpus-per-rank"], "use --map-by slot:PE=K"),
    (&["cpu-set", "cpu-list"], "on one host, use `taskset -c LIST mpirun ...`"),
    (&["rankfile", "rf"], "list a host for each rank in a --hostfile, and bind with --bind-to"),
    (&["output"], "use --tag-output or --output-filename"),
    (&["output-directory", "outfile-pattern", "errfile-pattern"], "use --output-filename"),
    (&["prepend-pattern"], "use --tag-output"),
    (&["merge-stderr-to-stdout"], "use 2>&1"),
    (&["display"], "use --report-bindings"),
    (&["s"], "use --stdin"),
    (&["prefix", "noprefix"], "drop it; mpi-lite must have the same path on all hosts"),
    (&["app", "configfile"], "join the file's lines with `:`"),
    (&["genvnone", "envnone"], "unset the variables before mpiexec"),
    (&["gwdir"], "use -wdir with the first program"),
    (&["gpath"], "use -path with the first program"),
];

/// The message for `option`, as it was typed. `known` are the long names that exist.
pub fn explain<'a>(option: &str, known: impl Iterator<Item = &'a str>) -> String {
    let name = option.trim_start_matches('-');
    let dashes = &option[..option.len() - name.len()];
    // A slip of the finger changes a small part of a word. Anything more is another option.
    let nearest = known.map(|known| (strsim::osa_distance(name, known), known)).min();
    let meant = nearest.filter(|&(distance, _)| distance <= (name.len() / 4).min(2));
    let tip = match (REPLACEMENTS.iter().find(|(names, _)| names.contains(&name)), meant) {
        (Some((_, replacement)), _) => (*replacement).to_owned(),
        (None, Some((_, meant))) => format!("did you mean {dashes}{meant}?"),
        (None, None) => "`mpi-lite run --help` lists the options".to_owned(),
    };
    format!("unknown option {option}: {tip}")
}
