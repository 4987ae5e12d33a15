#include "agent/process/resolver.h"

#include "agent/process/kernel_stack.h"
#include "agent/unwind/walk.h"

/* What all resolvers share, for as long as there is one. */
static struct {
	GMutex lock; /* over all but `binaries`, so that preparing never waits for unwinding */
	unsigned users;
	Binaries *binaries;
	Images *images;
	Sites *sites;
	Kernel *kernel;
} shared;

struct Resolver {
	enum call_graph call_graph;
	Previews *previews; /* NULL for records from a file */
	Processes *processes;
	KernelStack *kernel_stack;
	struct tally_context context;
	struct locations locations;
};

Resolver *resolver_new(enum call_graph call_graph, bool live)
{
	Resolver *resolver = g_new0(Resolver, 1);

	g_mutex_lock(&shared.lock);
	if (!shared.users++) {
		shared.binaries = binaries_new();
		shared.images = images_new(shared.binaries);
		shared.sites = sites_new(shared.images);
		shared.kernel = kernel_new();
	}
	g_mutex_unlock(&shared.lock);
	resolver->call_graph = call_graph;
	resolver->previews = live ? previews_new(shared.binaries) : NULL;
	resolver->processes = processes_new(shared.binaries, resolver->previews);
	resolver->kernel_stack = kernel_stack_new(shared.kernel, live);
	return resolver;
}

void resolver_free(Resolver *resolver)
{
	if (!resolver)
		return;
	kernel_stack_free(resolver->kernel_stack);
	processes_free(resolver->processes);
	g_clear_pointer(&resolver->previews, previews_free);
	g_free(resolver);
	g_mutex_lock(&shared.lock);
	if (!--shared.users) {
		kernel_free(shared.kernel);
		sites_free(shared.sites);
		images_free(shared.images);
		binaries_free(shared.binaries);
	}
	g_mutex_unlock(&shared.lock);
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
	if (resolver->previews)
		previews_add(resolver->previews, record);
}

void resolver_apply(Resolver *resolver, const struct record *record)
{
	if (record->type == PERF_RECORD_KSYMBOL ||
	    (record->type == PERF_RECORD_MMAP2 && mode_of(record) == PERF_RECORD_MISC_KERNEL)) {
		g_mutex_lock(&shared.lock);
		kernel_stack_apply(resolver->kernel_stack, record);
		g_mutex_unlock(&shared.lock);
	} else {
		processes_apply(resolver->processes, record);
	}
}

void resolver_meet_kernel(Resolver *resolver)
{
	g_mutex_lock(&shared.lock);
	kernel_refresh(shared.kernel);
	g_mutex_unlock(&shared.lock);
}

void resolver_distrust(Resolver *resolver)
{
	processes_distrust(resolver->processes);
}

const struct tally_context *resolver_context(Resolver *resolver, const struct record *sample)
{
	static const Cgroup none;
	const struct process *process = processes_sampled(resolver->processes, sample);
	const Cgroup *cgroup = process->cgroup ? process->cgroup : &none;
	const char *comm = process->comm[0] ? process->comm : "[unknown]";
	uint64_t pc;

	/* The idle task has the pid 0, as has any outside the agent's pid namespace. */
	if (!sample->pid && !walk_user_pc(sample, &pc))
		comm = "swapper";
	resolver->context = (struct tally_context){ comm, cgroup->path, cgroup->unit,
						    cgroup->container, cgroup->pod };
	return &resolver->context;
}

const char *resolver_build_id(Resolver *resolver, const struct record *sample, uint64_t address,
			      const char *name)
{
	const struct process *process = processes_sampled(resolver->processes, sample);
	const struct mapping *mapping = maps_find(process->maps, address);
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared.lock);

	if (!mapping || !mapping->binary || strcmp(mapping->binary->name, name) != 0)
		return NULL;
	if (!mapping->binary->id)
		images_get(shared.images, mapping, process->pid);
	return mapping->binary->id;
}

static Tally__Ending add_frames(Resolver *resolver, const struct record *sample,
				struct user_stack *user, struct locations *locations)
{
	static const struct tally_function guest = { TALLY_FILE(NONE), "", "", 0, "[guest]" };
	bool in_kernel = mode_of(sample) == PERF_RECORD_MISC_KERNEL;
	uint64_t pc;

	/* These addresses are a virtual machine's, and would get the names of the host's code. */
	if (mode_of(sample) == PERF_RECORD_MISC_GUEST_KERNEL ||
	    mode_of(sample) == PERF_RECORD_MISC_GUEST_USER) {
		locations->at[locations->depth++] =
			tally_builder_add_location(user->builder, 0, &guest, 0);
		return TALLY_ENDING(NO_USER_STACK);
	}
	kernel_stack_add(resolver->kernel_stack, sample, user->builder, locations);
	if (!walk_user_pc(sample, &pc))
		return locations->depth ? TALLY_ENDING(NO_USER_STACK) : TALLY_ENDING(MISSING);
	/* The registers are then those of a program that is no longer there. */
	if (in_kernel && !sample->sample.stack_bytes &&
	    (sample->sample.stack_asked_bytes || !maps_find(user->process->maps, pc)) &&
	    kernel_stack_is_in_exit_or_exec(resolver->kernel_stack, sample))
		return TALLY_ENDING(NO_USER_STACK);
	processes_expect_code(resolver->processes, user->process, sample, pc);
	return user_stack_add(user, &sample->sample, pc, locations);
}

uint32_t resolver_stack(Resolver *resolver, const struct record *sample, TallyBuilder *builder,
			Tally__Ending *ending)
{
	struct user_stack user = { shared.images, shared.sites, resolver->processes,
				   processes_sampled(resolver->processes, sample), builder };
	struct locations *locations = &resolver->locations;

	locations->depth = 0;
	g_mutex_lock(&shared.lock);
	*ending = add_frames(resolver, sample, &user, locations);
	g_mutex_unlock(&shared.lock);
	if (resolver->call_graph == CALL_GRAPH_NONE) {
		*ending = TALLY_ENDING(NOT_WANTED);
		locations->depth = MIN(locations->depth, 1);
	}
	return tally_builder_add_stack(builder, locations->at, locations->depth);
}

void resolver_trim(Resolver *resolver)
{
	processes_trim(resolver->processes);
	g_mutex_lock(&shared.lock);
	images_trim(shared.images);
	binaries_trim(shared.binaries);
	g_mutex_unlock(&shared.lock);
}
