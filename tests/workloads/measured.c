/*
 * A workload that measures its own CPU time: measured NAME KIND SEED SECONDS FILE.
 *
 * It reads a Unix time from standard input, and from then on works for SECONDS, on about a
 * twentieth of a CPU. All work is done by work0() to work3(), which job() calls. The seed draws
 * their mix and the pace of the work, and draws them again every 5 to 25 s. FILE gets five 64-bit
 * numbers for each second: the nanoseconds of CPU time in each of the four functions, and in the
 * whole program.
 */
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FUNCTIONS 4
#define WHOLE FUNCTIONS
#define DUTY 0.05
#define MOST_THREADS 48
#define US 1e3
#define MS 1e6
#define S 1000000000
/* Long work is measured in slices, so that each is filed in the right second. */
#define SLICE_NS (2 * MS)
#define LENGTH(array) (sizeof(array) / sizeof(*(array)))

static int64_t (*truth)[FUNCTIONS + 1];
static int64_t start_ns, end_ns;
static unsigned n_threads = 1;

static __thread unsigned short dice[3];
static __thread double mix[FUNCTIONS];
static __thread int64_t filed_ns; /* of this thread's CPU time */
static __thread volatile uint64_t sink;

static int64_t read_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * S + now.tv_nsec;
}

static int64_t now_ns(void)
{
	return read_ns(CLOCK_REALTIME);
}

static void file_time(int column, int64_t ns)
{
	int64_t at_ns = now_ns();

	if (at_ns >= start_ns && at_ns < end_ns)
		__atomic_fetch_add(&truth[(at_ns - start_ns) / S][column], ns, __ATOMIC_RELAXED);
}

static void sleep_until(int64_t at_ns)
{
	int64_t cpu_ns = read_ns(CLOCK_THREAD_CPUTIME_ID);

	file_time(WHOLE, cpu_ns - filed_ns);
	filed_ns = cpu_ns;
	at_ns = at_ns < end_ns ? at_ns : end_ns;
	clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &(struct timespec){ at_ns / S, at_ns % S },
			NULL);
}

/* Inlined, so that the time to measure a function is that function's too. */
static inline __attribute__((always_inline)) void spin(int function, int64_t length_ns)
{
	int64_t cpu_ns = read_ns(CLOCK_THREAD_CPUTIME_ID);

	for (int64_t until_ns = cpu_ns + length_ns; cpu_ns < until_ns;) {
		int64_t before_ns = cpu_ns;
		int64_t slice_end_ns = now_ns() + (int64_t)fmin(until_ns - cpu_ns, SLICE_NS);

		while (now_ns() < slice_end_ns)
			for (int i = 0; i < 100; i++)
				sink += function;
		cpu_ns = read_ns(CLOCK_THREAD_CPUTIME_ID);
		file_time(function, cpu_ns - before_ns);
		file_time(WHOLE, cpu_ns - filed_ns);
		filed_ns = cpu_ns;
	}
}

#define WORK(n)                                                                                    \
	__attribute__((noinline)) static void work##n(int64_t length_ns)                           \
	{                                                                                          \
		spin(n, length_ns);                                                                \
	}

WORK(0)
WORK(1)
WORK(2)
WORK(3)

/* Its last statement keeps it on the stack of the work. */
__attribute__((noinline, noclone)) static void job(int function, int64_t length_ns)
{
	static void (*const works[FUNCTIONS])(int64_t) = { work0, work1, work2, work3 };

	works[function](length_ns);
	sink++;
}

/* Even on a logarithmic scale. */
static double draw(double least, double most)
{
	return least * pow(most / least, erand48(dice));
}

static int draw_function(void)
{
	double left = erand48(dice);
	int function = 0;

	while (function < FUNCTIONS - 1 && (left -= mix[function]) > 0)
		function++;
	return function;
}

static void draw_mix(void)
{
	double sum = 0;

	for (int i = 0; i < FUNCTIONS; i++)
		sum += mix[i] = draw(1, 10);
	for (int i = 0; i < FUNCTIONS; i++)
		mix[i] /= sum;
}

static void run_each(double length_ns)
{
	for (int i = 0; i < FUNCTIONS; i++)
		job(i, (int64_t)(length_ns * mix[i]));
}

/* Sleeps for a random time, which on average keeps the program to its share of a CPU. */
static void rest_after(double work_ns)
{
	sleep_until(now_ns() + (int64_t)(work_ns * (n_threads / DUTY - 1) * 2 * erand48(dice)));
}

/* The same loop, flat out. It pauses only to leave the machine to others. */
static void steady(int64_t until_ns)
{
	for (double round_ns = draw(200 * US, 20 * MS); now_ns() < until_ns;) {
		int rounds = (int)ceil(draw(50 * MS, 400 * MS) / round_ns);

		for (int i = 0; i < rounds; i++)
			run_each(round_ns);
		rest_after(rounds * round_ns);
	}
}

/* On an absolute timer. Half of the cycles are the round ones that people choose. */
static void periodic(int64_t until_ns)
{
	static const int round_ms[] = { 1, 2, 4, 5, 10, 20, 50, 100, 250, 500, 1000, 5000, 10000 };
	int64_t cycle_ns = nrand48(dice) % 2
				   ? (int64_t)(round_ms[nrand48(dice) % LENGTH(round_ms)] * MS)
				   : (int64_t)draw(MS, 10.0 * S);

	while (now_ns() < until_ns) {
		sleep_until((now_ns() / cycle_ns + 1) * cycle_ns);
		run_each((double)cycle_ns * DUTY);
	}
}

static void work_at_random(int64_t until_ns, double least_ns, double most_ns)
{
	while (now_ns() < until_ns) {
		double length_ns = draw(least_ns, most_ns);

		job(draw_function(), (int64_t)length_ns);
		rest_after(length_ns);
	}
}

static void bursty(int64_t until_ns)
{
	work_at_random(until_ns, MS, 200 * MS);
}

static void sleepy(int64_t until_ns)
{
	work_at_random(until_ns, 20 * US, 400 * US);
}

static void threaded(int64_t until_ns)
{
	work_at_random(until_ns, 200 * US, 3 * MS);
}

/* One child after another, each of which does much the same and exits. */
static void short_lived(int64_t until_ns)
{
	for (double usual_ns = draw(MS, 40 * MS); now_ns() < until_ns;) {
		double length_ns = usual_ns * draw(0.8, 1.25);
		struct rusage usage;

		if (!fork()) {
			filed_ns = 0;
			run_each(length_ns);
			_exit(0);
		}
		/* The child cannot measure its own exit. */
		if (wait3(NULL, 0, &usage) > 0)
			file_time(WHOLE, (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000 -
						 (int64_t)length_ns);
		rest_after(length_ns);
	}
}

static const struct kind {
	const char *name;
	void (*run)(int64_t until_ns);
} kinds[] = {
	{ "steady", steady }, { "periodic", periodic },	     { "bursty", bursty },
	{ "sleepy", sleepy }, { "many-threaded", threaded }, { "short-lived", short_lived },
}, *kind;

static void seed_dice(long seed)
{
	dice[1] = seed;
	dice[2] = seed >> 16;
	nrand48(dice);
}

static void *run(void *seed)
{
	seed_dice(*(long *)seed);
	sleep_until(start_ns);
	while (now_ns() < end_ns) {
		int64_t until_ns = now_ns() + (int64_t)draw(5.0 * S, 25.0 * S);

		draw_mix();
		kind->run(until_ns < end_ns ? until_ns : end_ns);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[MOST_THREADS];
	long seeds[MOST_THREADS] = { 0 };

	for (size_t i = 0; argc == 6 && i < LENGTH(kinds); i++)
		if (strcmp(argv[2], kinds[i].name) == 0)
			kind = &kinds[i];
	if (!kind)
		return 2;

	long seconds = strtol(argv[4], NULL, 10);
	int fd = open(argv[5], O_RDWR | O_CREAT | O_TRUNC, 0644);
	char start[32] = "";

	prctl(PR_SET_NAME, argv[1]);
	if (read(STDIN_FILENO, start, sizeof(start) - 1) <= 0)
		return 1;
	start_ns = strtoll(start, NULL, 10) * S;
	end_ns = start_ns + seconds * S;
	truth = mmap(NULL, seconds * sizeof(*truth), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (truth == MAP_FAILED || ftruncate(fd, (off_t)(seconds * sizeof(*truth))) != 0)
		return 1;
	seed_dice(strtol(argv[3], NULL, 10));
	if (kind->run == threaded)
		n_threads = (unsigned)draw(12, MOST_THREADS);
	for (unsigned i = 0; i < n_threads; i++)
		seeds[i] = nrand48(dice);
	for (unsigned i = 1; i < n_threads; i++)
		pthread_create(&threads[i], NULL, run, &seeds[i]);
	run(&seeds[0]);
	for (unsigned i = 1; i < n_threads; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
