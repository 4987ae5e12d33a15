#include "agent/wallclock/sighting.h"

#include "agent/unwind/machine.h"

#if defined(__x86_64__)

enum { KERNEL_CS = 17, KERNEL_SP = 19, CS_OF_64_BITS = 0x33 };

/* Where struct pt_regs has each of SAMPLED_REGISTERS: ax, bx, cx, dx, si, di, bp, sp, ip, r8... */
static unsigned place_of(unsigned sampled)
{
	static const uint8_t places[] = { 10, 5, 11, 12, 13, 14, 4, KERNEL_SP, 16,
					  9,  8, 7,  6,	 3,  2,	 1, 0 };

	return places[sampled];
}

static bool is_64_bits(const uint64_t *registers)
{
	return (uint16_t)registers[KERNEL_CS] == CS_OF_64_BITS;
}

#else

enum { KERNEL_SP = 31, KERNEL_PSTATE = 33, PSTATE_32_BITS = 0x10 };

static unsigned place_of(unsigned sampled)
{
	return sampled;
}

static bool is_64_bits(const uint64_t *registers)
{
	return !(registers[KERNEL_PSTATE] & PSTATE_32_BITS);
}

#endif

unsigned sighting_sp_register(void)
{
	return KERNEL_SP;
}

void sighting_to_sample(const struct sighting *sighting, size_t asked_bytes,
			struct sighted_sample *sample)
{
	const struct sighted_stack *stack = (const void *)(sighting + 1);
	struct record_sample *fields = &sample->record.sample;

	sample->woke = stack->woke;
	sample->record = (struct record){
		PERF_RECORD_SAMPLE,
		stack->n_frames ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_CPUMODE_UNKNOWN,
		sighting->pid,
		sighting->tid,
		.cpu = -1,
		.time_ns = sighting->time_ns,
		.sample = { .cgroup_id = sighting->cgroup_id,
			    .chain = sample->chain,
			    .chain_length = 1 + stack->n_frames,
			    .stack = stack->bytes,
			    .stack_bytes = stack->stack_bytes,
			    .stack_asked_bytes = asked_bytes },
	};
	sample->chain[0] = PERF_CONTEXT_KERNEL;
	memcpy(sample->chain + 1, stack->frames, stack->n_frames * sizeof(*stack->frames));
	/* A sample's first address is that of an instruction. Here it too is a return address. */
	if (stack->n_frames)
		sample->chain[1]--;
	if (stack->walk_bytes)
		fields->walk = (const void *)(stack->bytes + stack->stack_bytes);
	if (!stack->has_registers)
		return;
	for (int i = 0; i < __builtin_popcountll(SAMPLED_REGISTERS); i++)
		sample->registers[i] = stack->registers[place_of(i)];
	fields->regs = sample->registers;
	fields->regs_mask = SAMPLED_REGISTERS;
	fields->regs_abi =
		is_64_bits(stack->registers) ? PERF_SAMPLE_REGS_ABI_64 : PERF_SAMPLE_REGS_ABI_32;
}
