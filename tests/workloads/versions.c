/*
 * A program of which any part can be made slower or faster by a known factor.
 *
 *	versions STEPS [NAME=FACTOR]...
 *
 * It serves 40 requests, each announced by one getppid(). `flat` programs spend them in twelve
 * functions. With -DLAYERED they go through four callers, which share eleven callees. NAME is a
 *function, "all" or "requests". The work is a fixed number of steps, so its time has the machine's
 *real noise.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REQUESTS 40
#define APART __attribute__((noipa))

static char **settings;
static volatile uint64_t sink;

static double factor(const char *name)
{
	size_t length = strlen(name);

	for (char **setting = settings; *setting; setting++)
		if (strncmp(*setting, name, length) == 0 && (*setting)[length] == '=')
			return strtod(*setting + length + 1, NULL);
	return 1;
}

static inline __attribute__((always_inline)) void spin(double steps)
{
	uint64_t state = sink;

	for (uint64_t left = (uint64_t)steps; left; left--)
		state = (state ^ state >> 29) * 6364136223846793005U + left;
	sink = state;
}

#define LEAF(name)                                                                                 \
	APART static void name(double steps)                                                       \
	{                                                                                          \
		spin(factor(#name) * steps);                                                       \
	}

/* clang-format off */
LEAF(lex) LEAF(hash) LEAF(copy) LEAF(sort) LEAF(match) LEAF(encode)
LEAF(decode) LEAF(pack) LEAF(scan) LEAF(check) LEAF(format)
	/* clang-format on */

	APART static void common_work(double steps)
{
	static void (*const leaves[])(double) = { lex,	  hash, copy, sort,  match, encode,
						  decode, pack, scan, check, format };

	for (size_t i = 0; i < sizeof(leaves) / sizeof(*leaves); i++)
		leaves[i](steps / 11);
}

#ifdef LAYERED
#define CALLER(name)                                                                               \
	APART static void name(double steps)                                                       \
	{                                                                                          \
		common_work(factor(#name) * steps);                                                \
		sink++;                                                                            \
	}

/* clang-format off */
CALLER(load_config) CALLER(route) CALLER(query) CALLER(render)
	/* clang-format on */

	APART static void serve(double steps)
{
	load_config(0.10 * steps);
	route(0.3 * steps);
	query(0.3 * steps);
	render(0.3 * steps);
	sink++;
}
#else
/* -DPARSE=NAME renames it, and -DINLINED inlines it. */
#ifndef PARSE
#define PARSE parse
#endif
#ifdef INLINED
static inline __attribute__((always_inline)) void PARSE(double steps)
#else
APART static void PARSE(double steps)
#endif
{
	spin(factor("parse") * steps);
}

APART static void serve(double steps)
{
	PARSE(0.05 * steps);
	common_work(0.95 * steps);
	sink++;
}
#endif

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	settings = argv + 2;
	for (int i = 0; i < REQUESTS * factor("requests"); i++) {
		syscall(SYS_getppid);
		serve(strtod(argv[1], NULL) * factor("all") / REQUESTS);
	}
	return 0;
}
