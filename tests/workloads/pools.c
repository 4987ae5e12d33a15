/*
 * pools MS THREAD...: starts the threads together. THREAD is a list of names with commas: the
 * thread takes each name in turn, and uses MS of CPU time under it, in a function of its own.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static long step_ms;

static long used_ms(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

static inline __attribute__((always_inline)) void spin(void)
{
	for (long end_ms = used_ms() + step_ms; used_ms() < end_ms;)
		for (volatile int step = 0; step < 20000; step++)
			;
}

__attribute__((noipa)) static void under_first_name(void)
{
	spin();
}

__attribute__((noipa)) static void under_later_name(void)
{
	spin();
}

static void *run(void *argument)
{
	char *names = argument;

	for (char *name; (name = strsep(&names, ","));) {
		pthread_setname_np(pthread_self(), name);
		(name == argument ? under_first_name : under_later_name)();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[argc];

	step_ms = strtol(argv[1], NULL, 10);
	for (int i = 2; i < argc; i++)
		pthread_create(&threads[i], NULL, run, argv[i]);
	for (int i = 2; i < argc; i++)
		pthread_join(threads[i], NULL);
}
