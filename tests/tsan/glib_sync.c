/*
 * Tells ThreadSanitizer about GLib's synchronization.
 *
 * TSan learns the order of threads from pthread calls and from atomics in instrumented code. GLib's
 * locks are futexes in a library that is not instrumented, so TSan would report every access that
 * they protect. With SANITIZE=thread the linker sends the programs' calls through these wrappers,
 * each of which states the order that GLib guarantees, and no more.
 */
#include <glib.h>
#include <sanitizer/tsan_interface.h>

#include "tests/tsan/wrapper.h"

/*
 * TSan does see the malloc() and free() calls that GLib makes, such as for the links of a queue,
 * but not the lock that GLib holds over them. This leaves out what one call into GLib does.
 */
#define UNWATCHED(call)                                                                            \
	do {                                                                                       \
		AnnotateIgnoreWritesBegin(__FILE__, __LINE__);                                     \
		call;                                                                              \
		AnnotateIgnoreWritesEnd(__FILE__, __LINE__);                                       \
	} while (0)

void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);

/*
 * Mutexes are announced as such, so that TSan also finds locks that are taken in opposite orders.
 */

static void before_unlock(GMutex *mutex)
{
	__tsan_mutex_pre_unlock(mutex, 0);
	__tsan_mutex_post_unlock(mutex, 0);
}

static void after_lock(GMutex *mutex, unsigned flags)
{
	__tsan_mutex_pre_lock(mutex, flags);
	__tsan_mutex_post_lock(mutex, flags, 0);
}

WRAPPER(void, g_mutex_lock, GMutex *mutex)
{
	__real_g_mutex_lock(mutex);
	after_lock(mutex, 0);
}

WRAPPER(gboolean, g_mutex_trylock, GMutex *mutex)
{
	gboolean locked = __real_g_mutex_trylock(mutex);

	if (locked)
		after_lock(mutex, __tsan_mutex_try_lock);
	return locked;
}

WRAPPER(void, g_mutex_unlock, GMutex *mutex)
{
	before_unlock(mutex);
	__real_g_mutex_unlock(mutex);
}

WRAPPER(void, g_mutex_clear, GMutex *mutex)
{
	__tsan_mutex_destroy(mutex, 0);
	__real_g_mutex_clear(mutex);
}

WRAPPER(void, g_cond_wait, GCond *cond, GMutex *mutex)
{
	before_unlock(mutex);
	__real_g_cond_wait(cond, mutex);
	after_lock(mutex, 0);
}

WRAPPER(gboolean, g_cond_wait_until, GCond *cond, GMutex *mutex, gint64 end_time)
{
	before_unlock(mutex);

	gboolean signalled = __real_g_cond_wait_until(cond, mutex, end_time);

	after_lock(mutex, 0);
	return signalled;
}

/*
 * GRecMutex and GRWLock are pthread locks, which TSan knows. But GLib allocates each at its first
 * use, and publishes it with an atomic that TSan does not see.
 */

WRAPPER(void, g_rec_mutex_lock, GRecMutex *mutex)
{
	UNWATCHED(__real_g_rec_mutex_lock(mutex));
}

WRAPPER(void, g_rw_lock_reader_lock, GRWLock *lock)
{
	UNWATCHED(__real_g_rw_lock_reader_lock(lock));
}

WRAPPER(void, g_rw_lock_writer_lock, GRWLock *lock)
{
	UNWATCHED(__real_g_rw_lock_writer_lock(lock));
}

/* GError has such a lock of its own. This allocates it before there is a second thread. */
__attribute__((constructor)) static void use_an_error(void)
{
	g_error_free(g_error_new_literal(G_FILE_ERROR, G_FILE_ERROR_FAILED, ""));
}

/* The fast path of g_once_init_enter() is an inline atomic load, which pairs with this release. */

#undef g_once_init_enter
#undef g_once_init_leave

WRAPPER(gboolean, g_once_init_enter, volatile void *location)
{
	gboolean is_first = __real_g_once_init_enter(location);

	__tsan_acquire((void *)location);
	return is_first;
}

WRAPPER(void, g_once_init_leave, volatile void *location, gsize result)
{
	__tsan_release((void *)location);
	__real_g_once_init_leave(location, result);
}

/* A queue's own lock orders each push before every later pop. */

WRAPPER(void, g_async_queue_push, GAsyncQueue *queue, void *item)
{
	__tsan_release(queue);
	UNWATCHED(__real_g_async_queue_push(queue, item));
}

static void *popped(GAsyncQueue *queue, void *item)
{
	if (item)
		__tsan_acquire(queue);
	return item;
}

WRAPPER(void *, g_async_queue_pop, GAsyncQueue *queue)
{
	return popped(queue, __real_g_async_queue_pop(queue));
}

WRAPPER(void *, g_async_queue_try_pop, GAsyncQueue *queue)
{
	return popped(queue, __real_g_async_queue_try_pop(queue));
}

WRAPPER(void *, g_async_queue_timeout_pop, GAsyncQueue *queue, guint64 timeout_us)
{
	return popped(queue, __real_g_async_queue_timeout_pop(queue, timeout_us));
}

/* A task starts after its push, and has ended when a g_thread_pool_free() that waits returns. */

struct pool_work {
	GFunc run;
	void *user_data;
};

static void run_task(void *task, void *data)
{
	struct pool_work *work = data;

	__tsan_acquire(task);
	work->run(task, work->user_data);
	__tsan_release(work);
}

WRAPPER(GThreadPool *, g_thread_pool_new, GFunc run, void *user_data, int max_threads,
	gboolean exclusive, GError **error)
{
	struct pool_work *work = g_new(struct pool_work, 1);
	GThreadPool *pool;

	*work = (struct pool_work){ run, user_data };
	UNWATCHED(pool = __real_g_thread_pool_new(run_task, work, max_threads, exclusive, error));
	return pool;
}

WRAPPER(gboolean, g_thread_pool_push, GThreadPool *pool, void *task, GError **error)
{
	gboolean pushed;

	__tsan_release(task);
	UNWATCHED(pushed = __real_g_thread_pool_push(pool, task, error));
	return pushed;
}

WRAPPER(void, g_thread_pool_free, GThreadPool *pool, gboolean immediate, gboolean wait)
{
	struct pool_work *work;

	UNWATCHED(work = pool->user_data);
	UNWATCHED(__real_g_thread_pool_free(pool, immediate, wait));
	if (wait) {
		__tsan_acquire(work);
		g_free(work);
	}
}

/* Whoever drops the last reference to a box sees what every other holder did. */

static __thread GDestroyNotify clear_box;

static void acquire_and_clear(void *box)
{
	__tsan_acquire(box);
	if (clear_box)
		clear_box(box);
}

WRAPPER(void, g_atomic_rc_box_release_full, void *box, GDestroyNotify clear)
{
	clear_box = clear;
	__tsan_release(box);
	__real_g_atomic_rc_box_release_full(box, acquire_and_clear);
}
