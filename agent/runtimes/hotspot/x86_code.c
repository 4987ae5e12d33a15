/*
 * The JVM has no unwind tables, but its compilers emit few prologues and epilogues:
 *
 *	[probe the stack]; push rbp; [mov rbp, rsp]; sub rsp, N
 *	sub rsp, N; mov [rsp + N - 8], rbp
 *	add rsp, N; pop rbp; [poll for a safepoint]; ret
 *	leave; [test for an exception]; ret
 */
#include "agent/runtimes/hotspot/x86_code.h"

/* In a pattern, ? stands for any byte. */
#define MATCHES(bytes, pattern) matches(bytes, pattern, sizeof(pattern) - 1)
#define FOLLOWS(code, pattern)                                                                     \
	MATCHES((code)->before + CODE_BEFORE_BYTES - (sizeof(pattern) - 1), pattern)

#define PUSH_FP "\x55"
#define POP_FP "\x5d"
#define SET_FP "\x48\x8b\xec"
#define LEAVE "\xc9"
#define RETURN "\xc3"

static bool matches(const uint8_t *bytes, const char *pattern, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (pattern[i] != '?' && (uint8_t)pattern[i] != bytes[i])
			return false;
	return true;
}

static bool allocates(const uint8_t *at)
{
	return MATCHES(at, "\x48\x83\xec") || MATCHES(at, "\x48\x81\xec");
}

static enum frame_state in_prologue(const struct nearby_code *code, uint64_t bytes_left)
{
	if (MATCHES(code->at, SET_FP) ||
	    (allocates(code->at) && (FOLLOWS(code, PUSH_FP) || FOLLOWS(code, PUSH_FP SET_FP))))
		return STATE_FP_PUSHED;
	if (MATCHES(code->at, "\x48\x89\x6c\x24") || MATCHES(code->at, "\x48\x89\xac\x24"))
		return STATE_ALLOCATED;
	if (bytes_left > CODE_AFTER_BYTES)
		return STATE_BARE;
	for (size_t i = 0; i + 3 < bytes_left; i++)
		if (allocates(code->at + i))
			return STATE_BARE;
	return STATE_COMPLETE;
}

static bool has_popped_frame(const struct blob *blob, const struct nearby_code *code)
{
	return MATCHES(code->at, RETURN) || FOLLOWS(code, "\x48\x83\xc4?" POP_FP) ||
	       FOLLOWS(code, "\x48\x81\xc4????" POP_FP) ||
	       MATCHES(code->at, "\x0f?????" RETURN) ||	   /* a conditional jump */
	       MATCHES(code->at, "\x41\x85\x02" RETURN) || /* test [r10], eax */
	       (blob->kind == BLOB_WRAPPER && FOLLOWS(code, LEAVE) &&
		MATCHES(code->at, "\x49")); /* cmp [r15 + N], 0 */
}

enum frame_state x86_frame_state(const struct blob *blob, uint64_t pc,
				 const struct nearby_code *code)
{
	if (blob->kind == BLOB_STUB && (!blob->frame_bytes || !blob->frame_complete))
		return MATCHES(code->at, SET_FP) ? STATE_FP_PUSHED : STATE_UNSIZED;
	/*
	 * A method handle's intrinsic makes no frame, and a method's stubs run before their callee.
	 */
	if (blob->frame_bytes <= sizeof(uint64_t) ||
	    (blob->kind == BLOB_COMPILED && pc >= blob->stubs))
		return STATE_BARE;
	if (pc < blob->frame_complete)
		return in_prologue(code, blob->frame_complete - pc);
	if (MATCHES(code->at, POP_FP))
		return STATE_FP_PUSHED;
	return has_popped_frame(blob, code) ? STATE_BARE : STATE_COMPLETE;
}

bool x86_follows_call(uint64_t pc, const struct nearby_code *code, uint64_t *target)
{
	const uint8_t *end = code->before + CODE_BEFORE_BYTES;
	int32_t distance;

	*target = 0;
	if (FOLLOWS(code, "\x49\xba????????\x41\xff\xd2")) { /* mov r10, TARGET; call r10 */
		memcpy(target, end - 11, sizeof(*target));
		return true;
	}
	if (FOLLOWS(code, "\xe8????")) {
		memcpy(&distance, end - sizeof(distance), sizeof(distance));
		*target = pc + distance;
		return true;
	}
	return end[-2] == 0xff && (end[-1] & 0xf8) == 0xd0; /* through a register */
}
