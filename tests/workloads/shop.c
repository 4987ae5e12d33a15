/*
 * The toy service of docs/tutorial.md. Built with -DVERSION=2, it has a regression.
 *
 *	shop serve SECONDS	answers requests at a steady pace, on a part of one core
 *	shop bench REQUESTS	answers that many as fast as it can
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PRODUCTS 6000
#define ORDER_LINES 1000
/* Keeps a function out of its caller, so that it has a frame of its own. */
#define APART __attribute__((noinline))

static int catalog[PRODUCTS], order[ORDER_LINES];
static char page[ORDER_LINES * 32];
static volatile uint64_t sink;

APART static void read_order(void)
{
	for (int line = 0; line < ORDER_LINES; line++)
		order[line] = catalog[random() % PRODUCTS];
}

APART static int find_product(int id)
{
	int low = 0;

#if VERSION == 2
	while (catalog[low] < id)
		low++;
#else
	for (int high = PRODUCTS - 1; low < high;) {
		int middle = (low + high) / 2;

		if (catalog[middle] < id)
			low = middle + 1;
		else
			high = middle;
	}
#endif
	return low;
}

APART static void price_order(void)
{
	for (int line = 0; line < ORDER_LINES; line++)
		order[line] = 100 + find_product(order[line]);
}

APART static size_t render_page(void)
{
	size_t length = 0;

	for (int line = 0; line < ORDER_LINES; line++)
		length += snprintf(page + length, 32, "<li>%.2f</li>", order[line] / 100.0);
	return length;
}

APART static uint64_t sign_page(size_t length)
{
	uint64_t hash = 0;

	for (int round = 0; round < 10; round++)
		for (size_t i = 0; i < length; i++)
			hash = (hash ^ (uint8_t)page[i]) * 1099511628211U;
	return hash;
}

APART static void handle_request(void)
{
	read_order();
	price_order();
	sink = sign_page(render_page());
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Requests arrive at the same rate however long they take, as a real service's do. */
APART static void serve(double seconds)
{
	for (double due = now(), end = due + seconds; now() < end;) {
		handle_request();
		due += 0.002 + 0.004 * drand48();

		double early = due - now();

		if (early > 0)
			usleep((useconds_t)(early * 1e6));
	}
}

int main(int argc, char **argv)
{
	for (int i = 0; i < PRODUCTS; i++)
		catalog[i] = 7 * i;
	if (argc == 3 && strcmp(argv[1], "serve") == 0) {
		serve(strtod(argv[2], NULL));
	} else if (argc == 3 && strcmp(argv[1], "bench") == 0) {
		for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
			handle_request();
	} else {
		fputs("usage: shop serve SECONDS | shop bench REQUESTS\n", stderr);
		return 2;
	}
	return 0;
}
