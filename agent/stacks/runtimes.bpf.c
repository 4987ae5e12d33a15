/* The BPF program: it runs at each sample, and hands a target process to its runtime's walker. */
#include "agent/process/runtime_id.h"
#include "agent/runtimes/php/walker.bpf.h"
#include "agent/runtimes/python/walker.bpf.h"
#include "agent/runtimes/ruby/walker.bpf.h"

/* The kernel lends the helpers that read memory only to programs that allow the GPL. */
char program_license[] SEC("license") = "Dual MIT/GPL";

/* It always returns 1, because 0 would discard the sample. */
static __always_inline int walk_current_thread(uint64_t r14, uint64_t r15)
{
	struct walk *walk = begin_walk();

	if (!walk)
		return 1;
	walk->r14 = r14;
	walk->r15 = r15;
	if (walk->target.runtime == RUNTIME_PYTHON)
		python_walk();
	else if (walk->target.runtime == RUNTIME_RUBY)
		ruby_walk();
	else if (walk->target.runtime == RUNTIME_PHP)
		php_walk();
	end_walk(walk);
	return 1;
}

SEC("perf_event") int tally_overflow(const uint64_t *registers)
{
	return walk_current_thread(registers[1], registers[0]);
}

SEC("tracepoint") int tally_trace(void *context)
{
	return walk_current_thread(0, 0);
}

SEC("kprobe") int tally_probe(void *context)
{
	return walk_current_thread(0, 0);
}
