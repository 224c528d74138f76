/* Everything is hidden unless one of these exports it. */
#pragma once

#define PUBLIC __attribute__((visibility("default")))

/* The symbol may be one that mpi.h declares with another type. */
#define EXPORT_AS(function, symbol) \
    extern PUBLIC __typeof(function) exported_##symbol __asm__(#symbol) __attribute__((alias(#function)))
