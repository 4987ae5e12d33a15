/*
 *   spec -> scope -> plan -> counters -> sample rings -> drain -> queue -> source -> window -> sink
 *                                     -> sideband rings -> sideband ---------^
 *
 * The worker's thread runs the source, the window and the sink.
 * A window's counts are read by the drain thread, and travel through the queue behind its samples.
 */
#include "agent/capture/capture.h"

#include <signal.h>

#include "agent/capture/ring_source.h"
#include "agent/capture/worker.h"

/* Each half of the queue can take what all the rings hold, within these limits. */
#define QUEUE_MIN_BYTES (4 * MIB)
#define QUEUE_MAX_BYTES (32 * MIB)

/*
 * BPF's buffer holds the walks of all the samples that the rings and the queue can, within these.
 */
#define WALKS_MIN_BYTES (512 * KIB)
#define WALKS_MAX_BYTES (8 * MIB)
#define STACK_COPY_TO_WALK 8

struct Capture {
	Scope *scope;
	Plan *plan;
	Counters *counters;
	Queue *queue;
	Resolver *resolver;
	Tasks *tasks;
	Walkers *walkers; /* the resolver's, or NULL */
	WallClock *wall;
	Services *services;
	Drain *drain;
	Window *window;
	struct source *source;
	Worker *worker;
	GMutex stopping;
};

static void find_runtimes(Capture *capture, const struct capture_spec *spec, size_t ring_bytes)
{
	size_t bytes = ring_bytes / (spec->call_graph == CALL_GRAPH_AUTO ? STACK_COPY_TO_WALK : 1);

	bytes = (size_t)1 << g_bit_storage(CLAMP(bytes, WALKS_MIN_BYTES, WALKS_MAX_BYTES) - 1);
	if (spec->call_graph == CALL_GRAPH_NONE)
		bytes = 0;
	capture->walkers = resolver_find_runtimes(capture->resolver, bytes);
	counters_set_walkers(capture->counters, capture->walkers);
	if (spec->program)
		resolver_expect_program(capture->resolver, spec->program);
	if (!scope_is_attached(capture->scope))
		return;
	/* Now, so that its first sample has its frames. It may map more before the events start. */
	for (unsigned i = 0; i < capture->scope->tasks->len; i++)
		resolver_meet_process(capture->resolver, scope_task(capture->scope, i)->pid);
	resolver_distrust(capture->resolver);
}

static void start_threads(Capture *capture, const struct capture_spec *spec, capture_sink sink,
			  void *context)
{
	sigset_t all, before;

	/* The threads inherit this mask, so that signals go to the program's own. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	capture->drain =
		drain_start(spec, capture->plan, capture->scope, capture->counters, capture->queue);
	capture->source = ring_source_new(&(struct ring_source_parts){
		capture->plan, capture->scope, capture->counters, capture->queue, capture->drain,
		capture->window, capture->resolver, capture->tasks, capture->wall,
		capture->services });
	wall_clock_start(capture->wall, capture->window, capture->resolver, capture->drain);
	capture->worker = worker_start(capture->source, capture->window, sink, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

Capture *capture_start(const struct capture_spec *spec, capture_sink sink, void *context,
		       GError **error)
{
	g_autoptr(Capture) capture = g_new0(Capture, 1);

	g_mutex_init(&capture->stopping);
	capture->scope = scope_open(&spec->target, error);
	if (!capture->scope)
		return NULL;
	capture->plan = plan_make(spec, capture->scope, error);
	if (!capture->plan)
		return NULL;
	capture->counters = counters_open(capture->plan, capture->scope, spec->ring_pages, error);
	if (!capture->counters)
		return NULL;

	size_t ring_bytes = rings_bytes(counters_sample_rings(capture->counters));

	capture->queue = queue_new(CLAMP(ring_bytes, QUEUE_MIN_BYTES, QUEUE_MAX_BYTES));
	if (capture->plan->n_sampling) {
		struct cgroup_layout layout = cgroup_layout_read(capture->plan->cgroup_ids);

		capture->resolver = resolver_new(true);
		capture->tasks = tasks_new(capture->resolver, &layout);
		if (spec->runtimes)
			find_runtimes(capture, spec, ring_bytes);
	}

	struct label_options labels = spec->labels;

	labels.wall_clock = plan_find_wall_clock(capture->plan) >= 0;
	if (labels.wall_clock &&
	    !(capture->wall = wall_clock_open(spec, capture->plan, capture->scope, capture->walkers,
					      error)))
		return NULL;
	capture->window = window_new(capture->tasks, &labels);
	if (spec->wait)
		spec->wait(spec->wait_context);
	capture->services = services_open(capture->plan, capture->scope, spec->service_counters,
					  capture->window);
	start_threads(capture, spec, sink, context);
	return g_steal_pointer(&capture);
}

void capture_stop(Capture *capture)
{
	drain_stop(capture->drain);
	g_mutex_lock(&capture->stopping);
	worker_join(capture->worker);
	g_mutex_unlock(&capture->stopping);
}

void capture_free(Capture *capture)
{
	if (!capture)
		return;
	if (capture->worker)
		capture_stop(capture);
	worker_free(capture->worker);
	ring_source_free(capture->source);
	wall_clock_free(capture->wall);
	services_free(capture->services);
	window_free(capture->window);
	drain_free(capture->drain);
	tasks_free(capture->tasks);
	g_clear_pointer(&capture->resolver, resolver_free);
	queue_free(capture->queue);
	counters_free(capture->counters);
	plan_free(capture->plan);
	scope_free(capture->scope);
	g_mutex_clear(&capture->stopping);
	g_free(capture);
}

void capture_set_share(Capture *capture, double share)
{
	drain_set_share(capture->drain, share);
	wall_clock_set_share(capture->wall, share);
}

struct capture_progress capture_progress(const Capture *capture)
{
	return worker_progress(capture->worker);
}

const char *const *capture_notes(const Capture *capture)
{
	return (const char *const *)capture->plan->notes->pdata;
}
