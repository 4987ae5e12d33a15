/*
 * Most threads are found where they were. So a thread's samples are only added up, and go to the
 * window when its wait or the window ends. Its stack is named once, into a builder that outlives
 * the window.
 */
#include "agent/capture/waits.h"

#include "agent/wallclock/sighting.h"

/* BPF learns of an interpreter that is older than the capture only from a stack that lacks it. */
#define MAX_READS_OF_A_STACK 3
/*
 * Below this, stacks that no thread has any more are not worth clearing out before a window ends.
 */
#define MIN_CLEARED_BYTES (4 * MIB)

struct thread {
	struct task_id id;    /* with the state that it was last seen in */
	uint64_t counted_ns;  /* its lifetime is in the count up to here */
	uint64_t seen_ns;     /* when it was last known to be there */
	uint64_t fingerprint; /* 0 until a look has seen it */
	uint64_t running_ns, runnable_ns;
	uint64_t sampled_running_ns; /* since it was last seen by a look */
	bool has_run;		     /* in this window */

	/* Its present wait. */
	uint8_t n_reads; /* of its stack */
	uint32_t node;
	Tally__Ending ending;
	Tally__RuntimeGap gap;
	uint64_t samples, weight_ns; /* that the window has not had yet */
};

/* How many threads a look found in all, and in each of the states that the scheduler times. */
struct census {
	double threads, running, runnable;
};

struct Waits {
	struct waits_parts parts;
	GHashTable *threads; /* by ID */
	TallyBuilder *stacks;
	size_t stacks_limit_bytes;
	GArray *copies; /* from `stacks` to the window's builder */
	uint64_t now_ns, last_look_ns, period_ns;
	struct census census, last_census;
	struct waits_progress progress;

	/* Of the open window. */
	uint64_t lifetimes_ns, missed, missed_ns;
	const struct thread *flushed;
};

static GArray *new_copies(void)
{
	return g_array_new(false, true, sizeof(uint32_t));
}

Waits *waits_new(const struct waits_parts *parts, uint64_t start_ns)
{
	Waits *waits = g_new(Waits, 1);

	*waits = (Waits){ *parts,
			  g_hash_table_new_full(NULL, NULL, NULL, g_free),
			  tally_builder_new(),
			  MIN_CLEARED_BYTES,
			  new_copies(),
			  .now_ns = start_ns,
			  .last_look_ns = start_ns };
	return waits;
}

void waits_free(Waits *waits)
{
	if (!waits)
		return;
	g_hash_table_unref(waits->threads);
	tally_builder_free(waits->stacks);
	g_array_unref(waits->copies);
	g_free(waits);
}

static Tally__Reading *reading_of(const Waits *waits)
{
	return window_reading(waits->parts.window, waits->parts.event);
}

static struct thread *find(const Waits *waits, uint32_t tid)
{
	return g_hash_table_lookup(waits->threads, GUINT_TO_POINTER(tid));
}

bool waits_has_thread(const Waits *waits, uint32_t tid)
{
	return find(waits, tid);
}

/* A look's records can reach the worker a moment after later ones of the kernel's. */
static void advance(Waits *waits, uint64_t time_ns)
{
	waits->now_ns = MAX(waits->now_ns, time_ns);
}

static uint32_t copy_stack(void *context, TallyBuilder *builder, Tally__Ending *ending)
{
	const Waits *waits = context;

	*ending = waits->flushed->ending;
	return tally_builder_copy_stack(builder, waits->stacks, waits->flushed->node,
					waits->copies);
}

static void flush(Waits *waits, struct thread *thread)
{
	if (!thread->samples)
		return;

	const Tally__Reading *reading = reading_of(waits);
	uint64_t kept = reading->kept;
	struct sample sample = { thread->id,
				 .cpu = -1,
				 .weights = &(struct sample_weight){ waits->parts.event,
								     thread->weight_ns },
				 .n_weights = 1,
				 .repeats = thread->samples - 1,
				 .add_stack = copy_stack,
				 .context = waits,
				 .gap = &thread->gap };

	sample.task.time_ns = waits->now_ns;
	sample.task.did_not_run = !thread->has_run && thread->id.state == THREAD_SLEEPING;
	waits->flushed = thread;
	window_add_sample(waits->parts.window, &sample);
	*(reading->kept > kept ? &waits->progress.kept : &waits->progress.dropped) +=
		thread->samples;
	thread->samples = thread->weight_ns = 0;
}

static void count_lifetime(Waits *waits, struct thread *thread, uint64_t until_ns)
{
	waits->lifetimes_ns += until_ns - MIN(thread->counted_ns, until_ns);
	thread->counted_ns = MAX(thread->counted_ns, until_ns);
}

/* NULL if there is no room. */
static struct thread *add(Waits *waits, uint32_t pid, uint32_t tid, uint64_t since_ns)
{
	if (g_hash_table_size(waits->threads) >= WAITS_MAX_THREADS)
		return NULL;

	struct thread *thread = g_new(struct thread, 1);

	*thread = (struct thread){ { pid, tid },
				   .counted_ns = since_ns,
				   .seen_ns = waits->now_ns,
				   .ending = TALLY_ENDING(MISSING) };
	g_hash_table_insert(waits->threads, GUINT_TO_POINTER(tid), thread);
	return thread;
}

void waits_add_thread(Waits *waits, const struct record *record)
{
	advance(waits, record->time_ns);

	struct thread *thread =
		find(waits, record->tid) ?: add(waits, record->pid, record->tid, waits->now_ns);

	if (thread)
		thread->has_run = true;
}

void waits_rename_thread(Waits *waits, const struct record *record)
{
	struct thread *thread = find(waits, record->tid);

	advance(waits, record->time_ns);
	if (!thread)
		return;
	thread->has_run = true;
	flush(waits, thread);
}

void waits_remove_thread(Waits *waits, const struct record *record)
{
	struct thread *thread = find(waits, record->tid);

	waits_rename_thread(waits, record);
	if (!thread)
		return;
	count_lifetime(waits, thread, waits->now_ns);
	g_hash_table_remove(waits->threads, GUINT_TO_POINTER(record->tid));
}

void waits_add_running(Waits *waits, uint32_t tid, uint64_t weight_ns)
{
	struct thread *thread = find(waits, tid);

	if (!thread)
		return;
	thread->sampled_running_ns += weight_ns;
	thread->has_run = true;
}

/* Starts a new builder, with only the stacks that threads are in. */
static void clear_stacks(Waits *waits)
{
	g_autoptr(TallyBuilder) old = g_steal_pointer(&waits->stacks);
	g_autoptr(GArray) copies = new_copies();
	GHashTableIter iterator;
	void *value;

	waits->stacks = tally_builder_new();
	g_hash_table_iter_init(&iterator, waits->threads);
	while (g_hash_table_iter_next(&iterator, NULL, &value)) {
		struct thread *thread = value;

		thread->node = tally_builder_copy_stack(waits->stacks, old, thread->node, copies);
	}
	g_array_set_size(waits->copies, 0);
	waits->stacks_limit_bytes = MAX(2 * tally_builder_bytes(waits->stacks), MIN_CLEARED_BYTES);
}

/* Whether the thread will be idle is not known yet, so either way counts. */
static bool is_wanted(Waits *waits, struct task_id id)
{
	id.time_ns = waits->now_ns;
	if (window_selects(waits->parts.window, &id))
		return true;
	id.did_not_run = true;
	return window_selects(waits->parts.window, &id);
}

static void read_stack(Waits *waits, struct thread *thread, const struct sighting *sighting)
{
	Resolver *resolver = waits->parts.resolver;
	struct sighted_sample sample;

	if (tally_builder_bytes(waits->stacks) > waits->stacks_limit_bytes)
		clear_stacks(waits);
	sighting_to_sample(sighting, waits->parts.stack_bytes, &sample);
	sample.record.time_ns = waits->now_ns;
	sample.record.sample.wants_no_callers = !waits->parts.stack_bytes;
	thread->node = resolver_stack(resolver, &sample.record, waits->stacks, &thread->ending);
	thread->gap = *resolver_runtime_gap(resolver);
	if (sample.woke && tally_ending_marker(thread->ending))
		thread->ending = TALLY_ENDING(WOKE);
	if (++thread->n_reads < MAX_READS_OF_A_STACK && thread->gap == TALLY_RUNTIME_GAP(MISSED))
		iterator_forget_stack(waits->parts.iterator, sighting->tid);
}

/* Only the time between two looks at a thread is in both accounts. */
static void compare_with_scheduler(Waits *waits, struct thread *thread,
				   const struct look_step *step)
{
	const struct sighting *sighting = step->sighting;
	Tally__Reading *reading = reading_of(waits);

	if (thread->fingerprint && !step->missed_ns && sighting->running_ns >= thread->running_ns) {
		reading->sampled_running_ns += thread->sampled_running_ns;
		reading->scheduler_running_ns += sighting->running_ns - thread->running_ns;
		reading->scheduler_runnable_ns +=
			sighting->runnable_ns - MIN(thread->runnable_ns, sighting->runnable_ns);
		if (sighting->state == THREAD_RUNNABLE && sighting->runnable_ns)
			reading->sampled_runnable_ns += step->weight_ns;
	}
	thread->sampled_running_ns = 0;
	thread->running_ns = sighting->running_ns;
	thread->runnable_ns = MAX(thread->runnable_ns, sighting->runnable_ns);
}

/* Ends the thread's wait if the sighting is of another. */
static void follow(Waits *waits, struct thread *thread, const struct sighting *sighting)
{
	bool has_moved = sighting->fingerprint != thread->fingerprint;

	thread->has_run |= (has_moved && thread->fingerprint) || sighting->state < THREAD_SLEEPING;
	if (has_moved || sighting->state != thread->id.state ||
	    sighting->cgroup_id != thread->id.cgroup_id)
		flush(waits, thread);
	if (has_moved) {
		thread->n_reads = thread->node = thread->gap = 0;
		thread->ending = TALLY_ENDING(MISSING);
	}
	thread->id.pid = sighting->pid;
	thread->id.state = sighting->state;
	thread->id.cgroup_id = sighting->cgroup_id;
	thread->fingerprint = sighting->fingerprint;
	thread->seen_ns = waits->now_ns;
}

static void add_sighting(Waits *waits, const struct look_step *step)
{
	const struct sighting *sighting = step->sighting;
	struct thread *thread = find(waits, sighting->tid)
					?: add(waits, sighting->pid, sighting->tid,
					       MAX(sighting->start_ns, waits->last_look_ns));
	bool is_waiting = sighting->state != THREAD_RUNNING;

	waits->census.threads++;
	waits->census.running += !is_waiting;
	waits->census.runnable += sighting->state == THREAD_RUNNABLE;
	waits->progress.taken += is_waiting;
	if (!thread) {
		waits->lifetimes_ns += step->weight_ns;
		waits->progress.dropped += is_waiting;
		reading_of(waits)->dropped += is_waiting;
		reading_of(waits)->dropped_weight += is_waiting * step->weight_ns;
		return;
	}
	compare_with_scheduler(waits, thread, step);
	follow(waits, thread, sighting);
	if (!is_waiting)
		return;
	thread->samples++;
	thread->weight_ns += step->weight_ns;
	if (sighting_has_stack(sighting) && is_wanted(waits, thread->id))
		read_stack(waits, thread, sighting);
	/* The filter left it out before, or its stack came before the capture began. */
	else if (!sighting_has_stack(sighting) && !thread->n_reads && is_wanted(waits, thread->id))
		iterator_forget_stack(waits->parts.iterator, sighting->tid);
}

/* The thread has left the scope, or the record of its exit was lost. */
static gboolean remove_if_gone(void *tid, void *value, void *context)
{
	Waits *waits = context;
	struct thread *thread = value;

	if (thread->seen_ns >= waits->last_look_ns)
		return false;
	flush(waits, thread);
	count_lifetime(waits, thread, (thread->seen_ns + waits->last_look_ns) / 2);
	return true;
}

/*
 * Threads that wait together are no independent samples. The differences between one look and the
 * next show how much the counts really vary: half their square estimates the variance of one.
 */
static double squares_between(const struct census *a, const struct census *b)
{
	double threads = a->threads - b->threads, running = a->running - b->running;
	double runnable = a->runnable - b->runnable;

	return (threads * threads + running * running + runnable * runnable) / 2;
}

static void end_look(Waits *waits, const struct look_step *step)
{
	Tally__Reading *reading = reading_of(waits);
	double weight_ns = (double)step->weight_ns, threads = g_hash_table_size(waits->threads);
	double unseen = step->is_whole ? 0 : MAX(threads - waits->census.threads, 0);
	double missed_ns = threads * (double)step->missed_ns + unseen * weight_ns;

	reading->looks++;
	if (waits->period_ns)
		reading->look_squares += weight_ns * weight_ns *
					 squares_between(&waits->census, &waits->last_census);
	waits->missed += (uint64_t)(missed_ns / weight_ns);
	waits->missed_ns += (uint64_t)missed_ns;
	waits->last_look_ns = step->start_ns;
	waits->period_ns = step->weight_ns;
	if (step->is_whole)
		g_hash_table_foreach_remove(waits->threads, remove_if_gone, waits);
	waits->last_census = waits->census;
	waits->census = (struct census){ 0 };
}

void waits_add_step(Waits *waits, const struct look_step *step)
{
	advance(waits, step->time_ns);
	if (step->sighting)
		add_sighting(waits, step);
	else
		end_look(waits, step);
}

static void end_window_of(void *tid, void *value, void *context)
{
	Waits *waits = context;
	struct thread *thread = value;

	flush(waits, thread);
	count_lifetime(waits, thread, waits->now_ns);
	thread->has_run = false;
}

void waits_end_window(Waits *waits, uint64_t end_ns, uint64_t period_ns)
{
	Tally__Reading *reading = reading_of(waits);
	u128 pending_ns =
		(u128)g_hash_table_size(waits->threads) * MAX(period_ns, waits->period_ns);

	advance(waits, end_ns);
	g_hash_table_foreach(waits->threads, end_window_of, waits);
	clear_stacks(waits);
	reading->count = reading->estimate = waits->lifetimes_ns;
	reading->lost += waits->missed;
	reading->lost_weight += waits->missed_ns;
	reading->pending_bound = MIN(reading->pending_bound + pending_ns, INT64_MAX);
	/* A CPU's idle time is no thread's. */
	reading->excluded = reading->excluded_weight = reading->idle_throttled_ns = 0;
	waits->lifetimes_ns = waits->missed = waits->missed_ns = 0;
}

struct waits_progress waits_progress(const Waits *waits)
{
	return waits->progress;
}
