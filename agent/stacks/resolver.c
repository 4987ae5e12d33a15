#include "agent/stacks/resolver.h"

#include "agent/stacks/cache_pool.h"
#include "agent/stacks/detect.h"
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
	EarlyRecords *early; /* NULL for records from a file */
	Processes *processes;
	KernelStack *kernel_stack;
	bool finds_runtimes;
	struct runtime_set runtimes;
	unsigned release_rounds;
	struct code_point walked[TALLY_MAX_STACK_DEPTH];
	struct frames frames;
	uint32_t locations[TALLY_MAX_STACK_DEPTH];
};

bool resolver_check_runtimes(const char *value, GError **error)
{
	return g_str_equal(value, "auto") || g_str_equal(value, "off") ||
	       tally_fail(error, TALLY_ERROR_INVALID, "it is auto or off, not '%.64s'", value);
}

Resolver *resolver_new(bool live)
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
	runtime_set_close(&resolver->runtimes);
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

Walkers *resolver_find_runtimes(Resolver *resolver, size_t buffer_bytes)
{
	resolver->finds_runtimes = true;
	if (buffer_bytes)
		runtime_set_open(&resolver->runtimes, buffer_bytes);
	return resolver->runtimes.walkers;
}

void resolver_expect_program(Resolver *resolver, const char *command)
{
	g_autofree char *name = g_path_get_basename(command);

	for (enum runtime_id id = 0; resolver->runtimes.walkers && id < RUNTIMES; id++)
		if (runtimes[id]->command && g_str_has_prefix(name, runtimes[id]->command))
			walkers_load(resolver->runtimes.walkers, NULL);
}

uint64_t resolver_regs_mask(void)
{
	return SAMPLED_REGISTERS;
}

static unsigned mode_of(const struct record *record)
{
	return record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
}

/* BPF must know of an interpreter before its first sample, which is long before the worker does. */
static void prepare_walkers(Resolver *resolver, const struct record *record, Binary *binary)
{
	walkers_apply(resolver->runtimes.walkers, record);
	if (!binary)
		return;
	const struct record_mmap *map = &record->mmap;
	struct mapping mapping = { map->start, map->start + map->length, map->file_offset, binary };
	uint64_t bias = 0;
	const struct runtime_file *file =
		detect_in_mapping(shared.binaries, &mapping, record->pid, &bias);

	runtime_set_follow(&resolver->runtimes, record, file, bias, false);
}

void resolver_prepare(Resolver *resolver, const struct record *record)
{
	Binary *binary = resolver->early ? early_records_add(resolver->early, record) : NULL;

	if (resolver->runtimes.walkers)
		prepare_walkers(resolver, record, binary);
	binary_unref(binary);
}

static struct process *find_sampled(Resolver *resolver, const struct record *sample)
{
	struct process *process = processes_sampled(resolver->processes, sample);

	if (!process->runtime.is_known && resolver->finds_runtimes)
		detect_in_process(shared.binaries, process);
	return process;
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
	const struct process_runtime *runtime = &find_sampled(resolver, &first)->runtime;

	runtime_set_follow(&resolver->runtimes, &first, runtime->file, runtime->bias, false);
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

const char *resolver_runtime(Resolver *resolver, const struct record *sample)
{
	const struct runtime_file *file =
		resolver->finds_runtimes ? find_sampled(resolver, sample)->runtime.file : NULL;

	return file ? file->label : NULL;
}

const Tally__RuntimeGap *resolver_runtime_gap(const Resolver *resolver)
{
	return &resolver->frames.gap;
}

uint32_t resolver_stack(Resolver *resolver, const struct record *sample, TallyBuilder *builder,
			Tally__Ending *ending)
{
	struct process *process = find_sampled(resolver, sample);
	struct stack_sources sources = { resolver->processes,
					 process,
					 cache_pool_borrow(shared.caches),
					 resolver->kernel_stack,
					 &resolver->runtimes,
					 resolver->walked };
	struct frames *frames = &resolver->frames;

	acquire_frames(&sources, sample, frames);
	if (sample->sample.wants_no_callers) {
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
	if (resolver->runtimes.walkers)
		walkers_pass_time(resolver->runtimes.walkers, time_ns);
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
