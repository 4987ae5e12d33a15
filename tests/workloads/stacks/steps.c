/*
 * Does what its arguments say, in order. Each step takes one word:
 *
 *   load PATH   dlopen      call -      run the library     unload -     dlclose
 *   work -      spin        shell TEXT  system()            exec PATH    with the steps that remain
 *   jit NAME    run generated code, which the JIT map calls NAME, or does not list if it is "-"
 *   wait PATH   spin until that file exists                 leave -      go on in a second thread
 *   nest -      take the rest one frame deeper, which tells them apart in a profile
 *   bpf NAME    run a BPF program                           hash NAME    use a kernel's digest
 */
#include <dlfcn.h>
#include <linux/bpf.h>
#include <linux/if_alg.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "generated.h"
#include "spin.h"

#ifndef WORK
#define WORK work
#endif

static void *library;

FRAME void WORK(void)
{
	FOR_A_WHILE
	sink = sink * sink + 1;
}

FRAME void call_generated(const char *name)
{
	static char *code;
	char path[32];

	if (!code) {
		code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		memcpy(code, generated, sizeof(generated));
		__builtin___clear_cache(code, code + sizeof(generated));
	}
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = strcmp(name, "-") ? fopen(path, "a") : NULL;

	if (map) {
		fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof(generated), name);
		fclose(map);
	}
	FOR_A_WHILE((void (*)(int))code)(2000);
}

FRAME void call_bpf(const char *name)
{
	static struct bpf_insn code[2000] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 3 } };
	const size_t last = sizeof(code) / sizeof(*code) - 1;
	union bpf_attr load = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
				.insn_cnt = last + 1,
				.insns = (uintptr_t)code,
				.license = (uintptr_t) "MIT" };
	char packet[64] = { 0 };

	for (size_t i = 1; i < last; i++)
		code[i] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MUL | BPF_X };
	code[last] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	snprintf(load.prog_name, sizeof(load.prog_name), "%s", name);
	union bpf_attr run = { .test = { .prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load,
							    sizeof(load)),
					 .data_in = (uintptr_t)packet,
					 .data_size_in = sizeof(packet),
					 .repeat = 10000 } };

	if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)) != 0)
		exit(EXIT_FAILURE);
}

FRAME void call_hash(const char *name)
{
	static char data[1 << 20];
	struct sockaddr_alg algorithm = { .salg_family = AF_ALG, .salg_type = "hash" };
	int family = socket(AF_ALG, SOCK_SEQPACKET, 0);

	snprintf((char *)algorithm.salg_name, sizeof(algorithm.salg_name), "%s", name);
	if (bind(family, (struct sockaddr *)&algorithm, sizeof(algorithm)) != 0)
		exit(EXIT_FAILURE);
	for (int hash = accept(family, NULL, NULL), i = 0; i < 30; i++)
		sink += write(hash, data, sizeof(data));
}

FRAME void wait_for_file(const char *path)
{
	while (access(path, F_OK) != 0)
		WORK();
}

/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME void *take_steps(void *words)
{
	for (char **word = words; word[0] && word[1]; word += 2) {
		pthread_t thread;

		if (strcmp(word[0], "load") == 0 && !(library = dlopen(word[1], RTLD_NOW)))
			exit(EXIT_FAILURE);
		if (strcmp(word[0], "call") == 0)
			((void (*)(void))dlsym(library, "run"))();
		if (strcmp(word[0], "unload") == 0)
			dlclose(library);
		if (strcmp(word[0], "work") == 0)
			WORK();
		if (strcmp(word[0], "shell") == 0 && system(word[1]) != 0)
			exit(EXIT_FAILURE);
		if (strcmp(word[0], "exec") == 0 && execv(word[1], word + 1) != 0)
			exit(EXIT_FAILURE);
		if (strcmp(word[0], "jit") == 0)
			call_generated(word[1]);
		if (strcmp(word[0], "bpf") == 0)
			call_bpf(word[1]);
		if (strcmp(word[0], "nest") == 0)
			return take_steps(word + 2);
		if (strcmp(word[0], "hash") == 0)
			call_hash(word[1]);
		if (strcmp(word[0], "wait") == 0)
			wait_for_file(word[1]);
		if (strcmp(word[0], "leave") == 0 &&
		    !pthread_create(&thread, NULL, take_steps, word + 2))
			pthread_exit(NULL);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	take_steps(argv + (argc > 0));
	return 0;
}
