#include "agent/capture/worker.h"

struct Worker {
	struct source *source;
	Window *window;
	capture_sink sink;
	void *context;
	GThread *thread;
	uint64_t n_windows;
	bool asked_to_end;

	struct capture_progress closed; /* in earlier windows */
	GMutex lock;
	struct capture_progress progress;
};

/* The totals of earlier windows and of the open one. */
static struct capture_progress sum_progress(Worker *worker)
{
	struct capture_progress sum = worker->closed;

	for (unsigned i = 0; i < window_n_events(worker->window); i++) {
		const Tally__Reading *reading = window_reading(worker->window, i);

		/* Such an event repeats the samples of its group's leader. */
		if (reading->flags & TALLY_FLAG(GROUP_READ))
			continue;
		sum.kept += reading->kept;
		sum.lost += reading->lost;
		sum.dropped += reading->dropped;
	}
	return sum;
}

static void publish_progress(Worker *worker, struct capture_progress progress)
{
	progress.lost = MAX(progress.lost, worker->source->lost);
	progress.kept -= worker->source->waits.kept;
	progress.dropped -= worker->source->waits.dropped;
	progress.waits = worker->source->waits.taken;
	g_mutex_lock(&worker->lock);
	worker->progress = progress;
	g_mutex_unlock(&worker->lock);
}

static void end_window(Worker *worker, struct window_end *end)
{
	Tally__Batch *batch = window_finish(worker->window);

	batch->window = ++worker->n_windows;
	batch->start_unix_ns = end->start_unix_ns;
	batch->duration_ns = end->duration_ns;
	batch->last = end->last;
	batch->state = &end->state;
	worker->closed = sum_progress(worker);
	publish_progress(worker, worker->closed);
	worker->sink(worker->context, batch);

	window_next(worker->window);
	worker->asked_to_end = false;
}

static void *work(void *context)
{
	Worker *worker = context;
	struct window_end end = { 0 };

	while (!end.last) {
		if (worker->source->fill(worker->source, &end)) {
			end_window(worker, &end);
			continue;
		}
		publish_progress(worker, sum_progress(worker));
		if (!worker->asked_to_end && window_is_full(worker->window)) {
			worker->asked_to_end = true;
			worker->source->end_early(worker->source);
		}
	}
	return NULL;
}

Worker *worker_start(struct source *source, Window *window, capture_sink sink, void *context)
{
	Worker *worker = g_new(Worker, 1);

	*worker = (Worker){ source, window, sink, context };
	g_mutex_init(&worker->lock);
	worker->thread = g_thread_new("tally-worker", work, worker);
	return worker;
}

void worker_join(Worker *worker)
{
	g_clear_pointer(&worker->thread, g_thread_join);
}

void worker_free(Worker *worker)
{
	if (!worker)
		return;
	worker_join(worker);
	g_mutex_clear(&worker->lock);
	g_free(worker);
}

struct capture_progress worker_progress(Worker *worker)
{
	g_mutex_lock(&worker->lock);

	struct capture_progress progress = worker->progress;

	g_mutex_unlock(&worker->lock);
	return progress;
}
