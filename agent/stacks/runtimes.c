#include "agent/stacks/runtimes.h"

#include "agent/runtimes/hotspot/frames.h"
#include "agent/runtimes/jit/frames.h"
#include "agent/runtimes/php/frames.h"
#include "agent/runtimes/python/frames.h"
#include "agent/runtimes/ruby/frames.h"
#include "agent/runtimes/v8/frames.h"
#include "tally/base/embed.h"

TALLY_EMBED(bpf_object, "build/generated/stacks/runtimes.bpf.o");

const struct runtime *const runtimes[RUNTIMES] = {
	[RUNTIME_JIT_MAP] = &jit_runtime,     [RUNTIME_PYTHON] = &python_runtime,
	[RUNTIME_HOTSPOT] = &hotspot_runtime, [RUNTIME_V8] = &v8_runtime,
	[RUNTIME_RUBY] = &ruby_runtime,	      [RUNTIME_PHP] = &php_runtime,
};

static void *state_of(struct runtime_set *set, enum runtime_id id)
{
	if (!set->states[id] && runtimes[id]->new_state)
		set->states[id] = runtimes[id]->new_state(set->walkers);
	return set->states[id];
}

static void take_note(void *set, const struct note_header *note, size_t size)
{
	if (note->runtime < RUNTIMES && runtimes[note->runtime]->take_note)
		runtimes[note->runtime]->take_note(state_of(set, note->runtime), note, size);
}

void runtime_set_open(struct runtime_set *set, size_t buffer_bytes)
{
	set->walkers = walkers_new(&(struct walkers_options){
		bpf_object, TALLY_EMBEDDED_BYTES(bpf_object), buffer_bytes, take_note, set });
}

void runtime_set_close(struct runtime_set *set)
{
	for (enum runtime_id id = 0; id < RUNTIMES; id++)
		if (set->states[id])
			runtimes[id]->free_state(set->states[id]);
	walkers_free(set->walkers);
}

struct runtime_context runtime_set_context(struct runtime_set *set, enum runtime_id id,
					   Processes *processes, struct process *process)
{
	return (struct runtime_context){ runtimes[id], processes, process, set->walkers,
					 state_of(set, id) };
}

void runtime_set_follow(struct runtime_set *set, const struct record *record,
			const struct runtime_file *file, uint64_t bias, bool replaces)
{
	if (!set->walkers || !file || !file->is_supported || !runtimes[file->runtime]->aim)
		return;
	struct walk_target target = { file->runtime };

	runtimes[file->runtime]->aim(file, bias, &target);
	walkers_follow(set->walkers, record->pid, record->time_ns, &target, replaces);
}
