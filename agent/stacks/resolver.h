/*
 * From records to named stacks: follows processes and their mappings, unwinds, and names.
 * Each capture has its own. They share one bounded cache of files.
 */
#pragma once

#include "agent/bpf/walkers.h"
#include "tally/wire/builder.h"

typedef struct Resolver Resolver;

enum call_graph { CALL_GRAPH_AUTO, CALL_GRAPH_FP, CALL_GRAPH_NONE };

/* The check of the flag --runtimes, which is "auto" or "off". */
bool resolver_check_runtimes(const char *value, GError **error);

/* `live` is false for records from a file, whose pids mean nothing to this host's /proc. */
Resolver *resolver_new(bool live);
void resolver_free(Resolver *resolver);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Resolver, resolver_free)

/*
 * Has it look for language runtimes. Call it before all else. It lends what the sampled events must
 * be added to. `buffer_bytes` is as for runtime_set_open(); with 0 no frames are wanted, and it
 * gives NULL.
 */
Walkers *resolver_find_runtimes(Resolver *resolver, size_t buffer_bytes);

/*
 * If that command is an interpreter's, loads BPF now, so that it misses none of the first samples.
 */
void resolver_expect_program(Resolver *resolver, const char *command);

/* The sample_regs_user that unwinding needs on this architecture. */
uint64_t resolver_regs_mask(void);

/*
 * Opens a mapped file while the process still lives. Call it for each record but
 * a sample as soon as it is seen, in any order. It may run beside the calls below, on one other
 * thread.
 */
void resolver_prepare(Resolver *resolver, const struct record *record);

/* The rest belongs to one thread, and takes records in order of time. */

/*
 * Follows MMAP2, COMM, FORK, EXIT and KSYMBOL. A process not seen starting is read from /proc at
 * its first sample.
 */
void resolver_apply(Resolver *resolver, const struct record *record);
/* Reads the kernel's symbols now, and not at the first sample that needs them. */
void resolver_meet_kernel(Resolver *resolver);
/* Reads a process from /proc now, since it may have ended by the time of its first sample. */
void resolver_meet_process(Resolver *resolver, uint32_t pid);
/* Some of those records were lost, so what is known of live processes must be read again. */
void resolver_distrust(Resolver *resolver);
/*
 * The build ID of the file that the sampled process maps at `address`, if that file is called
 * `name`. NULL if it is another, or cannot be read. Borrowed until the next call.
 */
const char *resolver_build_id(Resolver *resolver, const struct record *sample, uint64_t address,
			      const char *name);
/* The sampled process's runtime, such as "python3.12", or NULL. Borrowed until the next call. */
const char *resolver_runtime(Resolver *resolver, const struct record *sample);
/* Adds the sample's stack to `builder`, and returns its node. */
uint32_t resolver_stack(Resolver *resolver, const struct record *sample, TallyBuilder *builder,
			Tally__Ending *ending);
/* Why the latest stack lacks its runtime's frames. The pointer is good for the resolver's life. */
const Tally__RuntimeGap *resolver_runtime_gap(const Resolver *resolver);
/* Every record up to `time_ns` has come. Closes the files of exited processes, for an unmount. */
void resolver_release_files(Resolver *resolver, uint64_t time_ns);
/* Between windows: forgets unused processes and files. */
void resolver_trim(Resolver *resolver);
