/* All that unwinding knows of the processor. Registers have their DWARF numbers. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)

#define MACHINE EM_X86_64
enum { REGISTER_BASE = 3, REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_RETURN = 16, REGISTERS };
/* Where the kernel saved the registers, from a signal trampoline's stack pointer. */
enum { SIGNAL_FP = 120, SIGNAL_BASE = 128, SIGNAL_SP = 160, SIGNAL_PC = 168, SIGNAL_RETURN = 168 };

/* rax, rdx, rcx, rsi, rdi and r8 to r11, which no function saves. */
#define SCRATCH_REGISTERS 0xf37ULL

/* As asm/perf_regs.h numbers them, leaving out the flags and the segments. */
#define SAMPLED_REGISTERS 0xff01ffULL
#define SAMPLED_PC 8

static inline unsigned machine_sampled_number(unsigned dwarf)
{
	static const uint8_t numbers[REGISTERS] = { 0,	3,  2,	1,  4,	5,  6,	7, 16,
						    17, 18, 19, 20, 21, 22, 23, 8 };

	return numbers[dwarf];
}

static inline uint64_t machine_strip(uint64_t address)
{
	return address;
}

#elif defined(__aarch64__)

#define MACHINE EM_AARCH64
enum { REGISTER_BASE = 19, REGISTER_FP = 29, REGISTER_RETURN = 30, REGISTER_SP = 31, REGISTERS };
enum { SIGNAL_BASE = 464, SIGNAL_FP = 544, SIGNAL_RETURN = 552, SIGNAL_SP = 560, SIGNAL_PC = 568 };

#define SCRATCH_REGISTERS 0x3ffffULL
#define SAMPLED_REGISTERS 0x1ffffffffULL
#define SAMPLED_PC 32

static inline unsigned machine_sampled_number(unsigned dwarf)
{
	return dwarf;
}

/* Takes the authentication code off a return address. XPACLRI does nothing on older processors. */
static inline uint64_t machine_strip(uint64_t address)
{
	register uint64_t link __asm__("x30") = address;

	__asm__("hint #7" : "+r"(link));
	return link;
}

#else
#error "Tally unwinds x86-64 and arm64"
#endif

/* One frame's registers. */
struct registers {
	uint64_t value[REGISTERS];
	uint64_t known; /* a bit for each */
	uint64_t pc;
};

static inline bool registers_has(const struct registers *registers, uint64_t number)
{
	return number < REGISTERS && (registers->known >> number & 1);
}

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
	registers->value[number] = value;
	registers->known |= 1ULL << number;
}

/* The part of a user stack that came with a sample. */
struct stack_copy {
	uint64_t address;
	const uint8_t *bytes;
	uint64_t size;
	uint64_t word_below; /* what lay just below it, where that is known in another way; or 0 */
};

static inline bool stack_copy_read(const struct stack_copy *copy, uint64_t address, uint64_t *word)
{
	uint64_t offset = address - copy->address;

	if (offset >= copy->size || copy->size - offset < sizeof(*word))
		return false;
	__builtin_memcpy(word, copy->bytes + offset, sizeof(*word));
	return true;
}
