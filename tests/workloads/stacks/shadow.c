/*
 * Makes random calls for argv[1] seconds of CPU time. Built with -finstrument-functions, it keeps a
 * shadow stack, and makes that known in two ways. It ends each chain in the leaf whose number is a
 * hash of the whole chain, and at exit it prints each pair of caller and callee that there was.
 */
#include <alloca.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "spin.h"

#define UNSEEN __attribute__((no_instrument_function))
#define N_STEPS 16
#define N_LEAVES 61
#define MAX_DEPTH 24

typedef void step_fn(int left);
static step_fn *const steps[N_STEPS];
static void (*const leaves[64])(void);

static int shadow[MAX_DEPTH + 1], depth;
static char called[N_STEPS][N_STEPS];
static jmp_buf top;

UNSEEN static int number_of(const void *function)
{
	for (int i = 0; i < N_STEPS; i++)
		if (function == (void *)steps[i])
			return i;
	return -1;
}

UNSEEN FRAME void __cyg_profile_func_enter(void *function, void *site)
{
	int number = number_of(function);

	if (number >= 0 && depth)
		called[shadow[depth - 1]][number] = 1;
	if (number >= 0)
		shadow[depth++] = number;
}

UNSEEN FRAME void __cyg_profile_func_exit(void *function, void *site)
{
	depth -= number_of(function) >= 0;
}

UNSEEN FRAME static int hash_of_chain(void)
{
	int hash = 0;

	for (int i = 0; i < depth; i++)
		hash = (hash * 17 + shadow[i] + 1) % N_LEAVES;
	return hash;
}

/* Each step has only three callees, so that most false pairs are ones that never were. */
#define STEP(n, frame)                                                                             \
	FRAME static void step##n(int left)                                                        \
	{                                                                                          \
		frame;                                                                             \
		__asm__ volatile("" : : "r"(room) : "memory");                                     \
		if (left)                                                                          \
			steps[((n)*3 + 1 + random() % 3) % N_STEPS](left - 1);                     \
		else                                                                               \
			leaves[hash_of_chain()]();                                                 \
		if (random() % 64 == 0)                                                            \
			longjmp(top, 1);                                                           \
	}

/* A frame that is never written keeps the return addresses of earlier chains, as decoys. */
#define STEPS(a, b, c, d)                                                                          \
	STEP(a, char room[8])                                                                      \
	STEP(b, char room[200 + (b)])                                                              \
	STEP(c, char *room = alloca(16 + random() % 200))                                          \
	STEP(d, char room[64] __attribute__((aligned(64))))

STEPS(0, 1, 2, 3)
STEPS(4, 5, 6, 7)
STEPS(8, 9, 10, 11)
STEPS(12, 13, 14, 15)

static step_fn *const steps[N_STEPS] = { step0,	 step1,	 step2,	 step3, step4,	step5,
					 step6,	 step7,	 step8,	 step9, step10, step11,
					 step12, step13, step14, step15 };

/* Leaves are numbered in octal. */
#define EIGHT(make, n)                                                                             \
	make(n##0) make(n##1) make(n##2) make(n##3) make(n##4) make(n##5) make(n##6) make(n##7)
#define EACH(make)                                                                                 \
	EIGHT(make, 0)                                                                             \
	EIGHT(make, 1)                                                                             \
	EIGHT(make, 2) EIGHT(make, 3) EIGHT(make, 4) EIGHT(make, 5) EIGHT(make, 6) EIGHT(make, 7)
#define LEAF(n)                                                                                    \
	UNSEEN FRAME static void leaf##n(void)                                                     \
	{                                                                                          \
		for (int i = 0; i < 1000; i++)                                                     \
			sink += (n) + 1;                                                           \
	}
#define LISTED(n) leaf##n,

EACH(LEAF)

static void (*const leaves[64])(void) = { EACH(LISTED) };

UNSEEN int main(int argc, char **argv)
{
	clock_t end = (clock_t)(strtod(argv[1], NULL) * CLOCKS_PER_SEC);

	setjmp(top);
	for (depth = 0; random() % 100 || clock() < end;)
		steps[random() % N_STEPS]((int)(random() % MAX_DEPTH));
	for (int caller = 0; caller < N_STEPS; caller++)
		for (int callee = 0; callee < N_STEPS; callee++)
			if (called[caller][callee])
				printf("%d %d\n", caller, callee);
}
