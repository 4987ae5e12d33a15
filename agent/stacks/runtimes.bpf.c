/* The BPF program: it runs at each sample, and hands a target process to its runtime's walker. */
#include "agent/stacks/runtimes.bpf.h"

/* It always returns 1, because 0 would discard the sample. */
static __always_inline int walk_current_thread(uint64_t r14, uint64_t r15)
{
	uint64_t task = bpf_get_current_task();
	uint64_t ids = bpf_get_current_pid_tgid();
	struct walk *walk = begin_walk(
		host.pid_namespace
			? id_in_namespace(kernel_integer(task + host.kernel.task_leader, 8))
			: ids >> 32);

	if (!walk)
		return 1;
	walk->message.tid = host.pid_namespace ? id_in_namespace(task) : (uint32_t)ids;
	walk->r14 = r14;
	walk->r15 = r15;
	walk->thread_pointer = thread_pointer_of(task);
	walk->owner = bpf_get_current_uid_gid();
	walk_runtime(0, walk);
	bpf_ringbuf_output(&messages, &walk->message, end_walk(walk), BPF_RB_NO_WAKEUP);
	walk->busy = false;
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
