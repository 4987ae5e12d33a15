/* Each scenario runs `leaf` on a stack, or from code, that is not the usual one. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "spin.h"

#define STACK_BYTES 8192
#define PAGE_BYTES 4096

/* What Boost's fibers are built on, and OpenSSL's hash. */
struct transfer {
	void *from, *data;
};

void *make_fcontext(void *top, size_t size, void (*entry)(struct transfer));
struct transfer jump_fcontext(void *to, void *data);
unsigned char *SHA512(const unsigned char *data, size_t size, unsigned char *digest);

FRAME static void leaf(void)
{
	FOR_A_WHILE sink++;
}

static ucontext_t scheduler, contexts[2];

FRAME static void parked(void)
{
	swapcontext(&contexts[1], &scheduler);
}

FRAME static void running(void)
{
	leaf();
}

/* The parked one's stack lies right above the other's, where a careless walk would find it. */
FRAME static void coroutines(void)
{
	static char stacks[2][STACK_BYTES] __attribute__((aligned(16)));

	for (int i = 1; i >= 0; i--) {
		getcontext(&contexts[i]);
		contexts[i].uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = STACK_BYTES };
		contexts[i].uc_link = &scheduler;
		makecontext(&contexts[i], i ? parked : running, 0);
		swapcontext(&scheduler, &contexts[i]);
	}
}

FRAME static void in_fiber(struct transfer caller)
{
	leaf();
	jump_fcontext(caller.from, NULL);
}

FRAME static void fiber(void)
{
	static char stack[STACK_BYTES];

	jump_fcontext(make_fcontext(stack + sizeof(stack), sizeof(stack), in_fiber), NULL);
}

FRAME static void large_frame(void)
{
	char room[48 << 10];

	memset(room, 1, sizeof(room));
	__asm__ volatile("" : : "r"(room) : "memory");
	leaf();
}

/* The kernel's copy would end at the first page of this that was never touched. */
FRAME static void untouched_frame(void)
{
	char room[48 << 10];

	__asm__ volatile("" : : "r"(room) : "memory");
	for (int i = 0; i < 25; i++)
		leaf();
}

FRAME static void hashing(void)
{
	static unsigned char block[4096], digest[64];

	FOR_A_WHILE SHA512(block, sizeof(block), digest);
}

static void wait_for_recorder(void)
{
	puts("waiting");
	fflush(stdout);
	getchar();
}

FRAME static void *survivor(void *first_thread)
{
	pthread_join(*(pthread_t *)first_thread, NULL);
	wait_for_recorder();
	for (int i = 0; i < 4; i++)
		leaf();
	return NULL;
}

FRAME static void main_thread_exits(void)
{
	static pthread_t first, second;

	first = pthread_self();
	pthread_create(&second, NULL, survivor, &first);
	pthread_exit(NULL);
}

FRAME __attribute__((aligned(PAGE_BYTES))) static void moved(void)
{
	FOR_A_WHILE sink++;
}

/* As a database puts its code into huge pages: a copy takes the place of the file's mapping. */
FRAME __attribute__((aligned(PAGE_BYTES))) static void copied_code(void)
{
	void *copy = mmap(NULL, PAGE_BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(copy, (void *)moved, PAGE_BYTES);
	mprotect(copy, PAGE_BYTES, PROT_READ | PROT_EXEC);
	mremap(copy, PAGE_BYTES, PAGE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)moved);
	wait_for_recorder();
	/* The agent compares the copy with the file, which it can only while this runs. */
	for (int i = 0; i < 15; i++)
		moved();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenarios[] = { { "coroutines", coroutines },
			  { "fiber", fiber },
			  { "untouched_frame", untouched_frame },
			  { "large_frame", large_frame },
			  { "hashing", hashing },
			  { "copied_code", copied_code },
			  { "main_thread_exits", main_thread_exits } };

	for (size_t i = 0; i < sizeof(scenarios) / sizeof(*scenarios); i++)
		if (argc > 1 && strcmp(argv[1], scenarios[i].name) == 0)
			scenarios[i].run();
}
