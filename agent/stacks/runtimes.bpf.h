/* The table of the runtimes whose frames BPF walks. */
#pragma once

#include "agent/process/runtime_id.h"
#include "agent/runtimes/php/walker.bpf.h"
#include "agent/runtimes/python/walker.bpf.h"
#include "agent/runtimes/ruby/walker.bpf.h"

/* The kernel lends the helpers that read memory only to programs that allow the GPL. */
char program_license[] SEC("license") = "Dual MIT/GPL";

static __always_inline void walk_runtime(target_memory memory, const struct walk *walk)
{
	if (walk->target.runtime == RUNTIME_PYTHON)
		python_walk(memory);
	else if (walk->target.runtime == RUNTIME_RUBY)
		ruby_walk(memory);
	else if (walk->target.runtime == RUNTIME_PHP)
		php_walk(memory);
}
