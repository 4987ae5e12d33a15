/* The BPF program: it runs at each sample, and hands a target process to its runtime's walker. */
#include "agent/process/runtime_id.h"
#include "agent/runtimes/python/walker.bpf.h"

/* The kernel lends the helpers that read memory only to programs that allow the GPL. */
char program_license[] SEC("license") = "Dual MIT/GPL";

/* It always returns 1, because 0 would discard the sample. */
static __always_inline int walk_current_thread(void)
{
	struct walk *walk = begin_walk();

	if (!walk)
		return 1;
	if (walk->target.runtime == RUNTIME_PYTHON)
		python_walk();
	end_walk(walk);
	return 1;
}

SEC("perf_event") int tally_overflow(void *context)
{
	return walk_current_thread();
}

SEC("tracepoint") int tally_trace(void *context)
{
	return walk_current_thread();
}

SEC("kprobe") int tally_probe(void *context)
{
	return walk_current_thread();
}
