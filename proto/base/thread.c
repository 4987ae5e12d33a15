#include "tally/base/thread.h"

#include "tally/base/units.h"

struct TallyThread {
	void (*run)(TallyThread *thread, void *context);
	void *context;
	GThread *handle;

	GMutex lock;
	GCond asked;
	bool stopping;
};

static void *begin(void *data)
{
	TallyThread *thread = data;

	thread->run(thread, thread->context);
	return NULL;
}

TallyThread *tally_thread_start(const char *name, void (*run)(TallyThread *thread, void *context),
				void *context)
{
	TallyThread *thread = g_new(TallyThread, 1);

	*thread = (TallyThread){ run, context };
	g_mutex_init(&thread->lock);
	g_cond_init(&thread->asked);
	thread->handle = g_thread_new(name, begin, thread);
	return thread;
}

void tally_thread_ask_to_stop(TallyThread *thread)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&thread->lock);

	thread->stopping = true;
	g_cond_signal(&thread->asked);
}

void tally_thread_join(TallyThread *thread)
{
	if (!thread)
		return;
	tally_thread_ask_to_stop(thread);
	g_thread_join(thread->handle);
	g_cond_clear(&thread->asked);
	g_mutex_clear(&thread->lock);
	g_free(thread);
}

bool tally_thread_is_stopping(TallyThread *thread)
{
	return !tally_thread_sleep_until(thread, 0);
}

bool tally_thread_sleep_until(TallyThread *thread, int64_t monotonic_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&thread->lock);

	while (!thread->stopping && tally_monotonic_ns() < monotonic_ns)
		g_cond_wait_until(&thread->asked, &thread->lock, monotonic_ns / NS_PER_US + 1);
	return !thread->stopping;
}

int64_t tally_thread_cpu_ns(void)
{
	struct timespec spent;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
	return spent.tv_sec * NS_PER_S + spent.tv_nsec;
}
