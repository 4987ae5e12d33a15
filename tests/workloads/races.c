/*
 * Shares a counter between threads in the way that its argument names. With "none" and
 * "two-mutexes" that is a race, which TSan must report. With the others it must stay silent.
 */
#include <glib.h>

#define ROUNDS 1000

static int counter;
static GMutex mutexes[2];

static void *add(void *mutex)
{
	for (int i = 0; i < ROUNDS; i++) {
		if (mutex)
			g_mutex_lock(mutex);
		counter++;
		if (mutex)
			g_mutex_unlock(mutex);
	}
	return NULL;
}

static void add_in_two_threads(GMutex *first, GMutex *second)
{
	GThread *thread = g_thread_new("add", add, first);

	add(second);
	g_thread_join(thread);
}

static void *add_after_pop(void *queue)
{
	g_async_queue_pop(queue);
	return add(NULL);
}

static void add_through_queue(void)
{
	g_autoptr(GAsyncQueue) queue = g_async_queue_new();
	GThread *thread = g_thread_new("add", add_after_pop, queue);

	add(NULL);
	g_async_queue_push(queue, &counter);
	g_thread_join(thread);
}

static void add_as_task(void *task, void *user_data)
{
	add(NULL);
}

static void add_through_pool(void)
{
	GThreadPool *pool = g_thread_pool_new(add_as_task, NULL, 1, TRUE, NULL);

	add(NULL);
	g_thread_pool_push(pool, &counter, NULL);
	g_thread_pool_free(pool, FALSE, TRUE);
}

int main(int argc, char **argv)
{
	const char *way = argc > 1 ? argv[1] : "";

	if (g_str_equal(way, "none"))
		add_in_two_threads(NULL, NULL);
	if (g_str_equal(way, "two-mutexes"))
		add_in_two_threads(&mutexes[0], &mutexes[1]);
	if (g_str_equal(way, "mutex"))
		add_in_two_threads(&mutexes[0], &mutexes[0]);
	if (g_str_equal(way, "queue"))
		add_through_queue();
	if (g_str_equal(way, "pool"))
		add_through_pool();
	return counter != 2 * ROUNDS;
}
