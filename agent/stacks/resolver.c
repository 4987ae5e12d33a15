#include "agent/stacks/resolver.h"

#include "agent/stacks/cache_pool.h"
#include "agent/stacks/naming.h"
#include "agent/unwind/walk.h"

/* What all resolvers share, for as long as there is one. */
static struct shared {
	GMutex lock; /* of `users`; each of the others has its own */
	unsigned users;
	Binaries *binaries;
	CachePool *caches;
	Kernel *kernel;
} shared;

struct Resolver {
	enum call_graph call_graph;
	EarlyRecords *early; /* NULL for records from a file */
	Processes *processes;
	KernelStack *kernel_stack;
	unsigned release_rounds;
	struct code_point walked[TALLY_MAX_STACK_DEPTH];
	struct frames frames;
	uint32_t locations[TALLY_MAX_STACK_DEPTH];
};

Resolver *resolver_new(enum call_graph call_graph, bool live)
{
	Resolver *resolver = g_new0(Resolver, 1);

	g_mutex_lock(&shared.lock);
	if (!shared.users++) {
		shared.binaries = binaries_new();
		shared.caches = cache_pool_new(shared.binaries);
		shared.kernel = kernel_new();
	}
	g_mutex_unlock(&shared.lock);
	if (!live)
		reader_be_patient();
	reader_start();
	resolver->call_graph = call_graph;
	resolver->early = live ? early_records_new(shared.binaries) : NULL;
	resolver->processes = processes_new(shared.binaries, resolver->early);
	resolver->kernel_stack = kernel_stack_new(shared.kernel, live);
	return resolver;
}

void resolver_free(Resolver *resolver)
{
	if (!resolver)
		return;
	kernel_stack_free(resolver->kernel_stack);
	processes_free(resolver->processes);
	g_clear_pointer(&resolver->early, early_records_free);
	g_free(resolver);
	g_mutex_lock(&shared.lock);
	struct shared last = {
		{ 0 }, --shared.users, shared.binaries, shared.caches, shared.kernel
	};

	g_mutex_unlock(&shared.lock);
	if (last.users)
		return;
	kernel_free(last.kernel);
	cache_pool_free(last.caches);
	binaries_free(last.binaries);
}

uint64_t resolver_regs_mask(void)
{
	return SAMPLED_REGISTERS;
}

static unsigned mode_of(const struct record *record)
{
	return record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
}

void resolver_prepare(Resolver *resolver, const struct record *record)
{
	if (resolver->early)
		early_records_add(resolver->early, record);
}

void resolver_apply(Resolver *resolver, const struct record *record)
{
	if (record->type == PERF_RECORD_KSYMBOL ||
	    (record->type == PERF_RECORD_MMAP2 && mode_of(record) == PERF_RECORD_MISC_KERNEL))
		kernel_stack_apply(resolver->kernel_stack, record);
	else
		processes_apply(resolver->processes, record);
}

void resolver_meet_kernel(Resolver *resolver)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = kernel_lock(shared.kernel);

	kernel_refresh(shared.kernel);
}

void resolver_meet_process(Resolver *resolver, uint32_t pid)
{
	struct record first = { .pid = pid, .tid = pid, .time_ns = tally_monotonic_ns() };

	processes_sampled(resolver->processes, &first);
}

void resolver_distrust(Resolver *resolver)
{
	processes_distrust(resolver->processes);
}

const char *resolver_build_id(Resolver *resolver, const struct record *sample, uint64_t address,
			      const char *name)
{
	const struct process *process = processes_sampled(resolver->processes, sample);
	const struct mapping *mapping = maps_find(process->maps, address);

	if (!mapping || !mapping->binary || strcmp(mapping->binary->name, name) != 0)
		return NULL;
	return binaries_id(shared.binaries, mapping->binary, mapping_at_pid(mapping, process->pid));
}

uint32_t resolver_stack(Resolver *resolver, const struct record *sample, TallyBuilder *builder,
			Tally__Ending *ending)
{
	struct process *process = processes_sampled(resolver->processes, sample);
	struct stack_sources sources = { resolver->processes, process,
					 cache_pool_borrow(shared.caches), resolver->kernel_stack,
					 resolver->walked };
	struct frames *frames = &resolver->frames;

	acquire_frames(&sources, sample, frames);
	if (resolver->call_graph == CALL_GRAPH_NONE) {
		frames->ending = TALLY_ENDING(NOT_WANTED);
		frames->depth = MIN(frames->depth, 1);
	}
	size_t depth = name_frames(&sources, frames, builder, resolver->locations);

	cache_pool_return(shared.caches, sources.addresses);
	*ending = frames->ending;
	return tally_builder_add_stack(builder, resolver->locations, depth);
}

void resolver_release_files(Resolver *resolver, uint64_t time_ns)
{
	/* Another capture may have been using the cache, or the file, so it takes two rounds. */
	if (processes_forget_exited(resolver->processes, time_ns))
		resolver->release_rounds = 2;
	if (!resolver->release_rounds)
		return;
	resolver->release_rounds--;
	cache_pool_tidy(shared.caches, address_cache_release);
	binaries_release(shared.binaries);
}

void resolver_trim(Resolver *resolver)
{
	processes_trim(resolver->processes);
	cache_pool_tidy(shared.caches, address_cache_trim);
	binaries_trim(shared.binaries);
}
