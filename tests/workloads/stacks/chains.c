/* Runs each scenario that is named. Each has a call chain that is known frame for frame. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

/* It needs no stack, so it sets up no frame pointer, whatever the flags. */
FRAME void leaf(void)
{
	for (int i = 0; i < 100; i++)
		sink = sink * sink + 1;
}

FRAME void inner(void)
{
	FOR_A_WHILE
	leaf();
}

FRAME void middle(void)
{
	inner();
}

FRAME void plain(void)
{
	middle();
}

FRAME void through_plt(void)
{
	FOR_A_WHILE
	sink += (unsigned long)labs((long)sink);
}

FRAME void through_vdso(void)
{
	struct timespec now;

	FOR_A_WHILE
	clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void through_kernel(void)
{
	FOR_A_WHILE
	syscall(SYS_getppid);
}

FRAME int compare(const void *left, const void *right)
{
	leaf();
	return *(const char *)left - *(const char *)right;
}

FRAME void through_libc(void)
{
	FOR_A_WHILE
	{
		char letters[] = "dcba";

		qsort(letters, 4, 1, compare);
	}
}

static volatile sig_atomic_t waiting, handled;

FRAME void handler(int number)
{
	if (!waiting || handled)
		return;
	inner();
	handled = number;
}

/* The signal finds it in a function with no frame, where no call is under way. */
FRAME void interrupted(void)
{
	waiting = 1;
	while (!handled)
		sink++;
}

static inline __attribute__((always_inline)) void await_signal(int flags)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM };
	struct itimerspec soon = { .it_value.tv_nsec = 5000000, .it_interval.tv_nsec = 5000000 };
	timer_t timer;

	waiting = handled = 0;
	sigaction(SIGALRM, &action, NULL);
	timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer);
	timer_settime(timer, 0, &soon, NULL);
	interrupted();
	signal(SIGALRM, SIG_IGN);
}

FRAME void in_signal(void)
{
	await_signal(0);
}

FRAME void on_signal_stack(void)
{
	static char room[1 << 16];

	sigaltstack(&(stack_t){ .ss_sp = room, .ss_size = sizeof(room) }, NULL);
	await_signal(SA_ONSTACK);
}

/* Alignment and a variable size together make GCC find the frame through an expression. */
FRAME void realigned(void)
{
	volatile char aligned[64] __attribute__((aligned(256)));
	volatile char variable[sink % 64 + 1];

	aligned[0] = variable[0] = 1;
	inner();
	sink += aligned[0] + variable[0];
}

#ifdef __x86_64__
/*
 * As hand-written cryptography does, it keeps its frame's address in a scratch register. As
 * coroutine libraries do, it calls that a signal frame.
 */
void handwritten(void);
__asm__(".text; .globl handwritten; .type handwritten, @function; handwritten: .cfi_startproc;"
	".cfi_signal_frame;"
	"lea 8(%rsp), %r11; .cfi_def_cfa %r11, 0; and $-64, %rsp; call leaf;"
	"lea -8(%r11), %rsp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc;"
	".size handwritten, . - handwritten");

/* Its table leaves out what it pushes, and so takes an address inside `decoy` for its caller. */
void wrong_table(void);
__asm__(".text; .type decoy, @function; decoy: .cfi_startproc;"
	"sub $8, %rsp; .cfi_def_cfa_offset 16; .fill 16, 1, 0x90; 1: nop; ud2; .cfi_endproc;"
	".size decoy, . - decoy;"
	".globl wrong_table; .type wrong_table, @function; wrong_table: .cfi_startproc;"
	"push $1; push $1; lea 1b(%rip), %rax; push %rax; call inner;"
	"add $24, %rsp; ret; .cfi_endproc; .size wrong_table, . - wrong_table");
#else
FRAME void handwritten(void)
{
	leaf();
}

FRAME void wrong_table(void)
{
	inner();
}
#endif

FRAME void in_assembly(void)
{
	FOR_A_WHILE
	handwritten();
}

FRAME void *run_thread(void *unused)
{
	inner();
	return unused;
}

FRAME void in_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, run_thread, NULL);
	pthread_join(thread, NULL);
}

FRAME void in_child(void)
{
	if (fork() == 0) {
		inner();
		_exit(0);
	}
	wait(NULL);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME void recurse(int depth, size_t bytes)
{
	volatile char *local = __builtin_alloca(bytes);

	for (size_t i = 0; i < bytes; i += 512)
		local[i] = 1;
	if (depth > 1)
		recurse(depth - 1, bytes);
	else
		inner();
}

/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME void recurse_lightly(int depth)
{
	if (depth > 1)
		recurse_lightly(depth - 1);
	else
		inner();
	sink++;
}

FRAME void deep(void)
{
	recurse_lightly(300);
}

FRAME void past_the_limit(void)
{
	recurse_lightly(1500);
}

FRAME void past_the_copy(void)
{
	recurse(40, 4096);
}

/* clang-format off */
#define SCENARIO(name) { #name, name }
/* clang-format on */

static const struct {
	const char *name;
	void (*run)(void);
} scenarios[] = {
	SCENARIO(plain),	 SCENARIO(through_plt),	    SCENARIO(through_vdso),
	SCENARIO(through_libc),	 SCENARIO(through_kernel),  SCENARIO(in_signal),
	SCENARIO(realigned),	 SCENARIO(in_thread),	    SCENARIO(in_child),
	SCENARIO(deep),		 SCENARIO(in_assembly),	    SCENARIO(past_the_limit),
	SCENARIO(past_the_copy), SCENARIO(on_signal_stack), SCENARIO(wrong_table),
};

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		for (size_t j = 0; j < sizeof(scenarios) / sizeof(*scenarios); j++)
			if (strcmp(argv[i], scenarios[j].name) == 0)
				scenarios[j].run();
	return 0;
}
