#include "agent/unwind/x86.h"

/*
 * What follows each opcode: nothing (.), ModRM (m), or an immediate of a byte (b), a word (w), the
 * operand size (z), that size up to 64 bits (v), or an address (q). B and Z also have a ModRM, and
 * f has an immediate for TEST alone. p is a prefix, r is REX, and x is not decoded.
 */
/* clang-format off */
static const char one_byte[] =
	"mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
	"rrrrrrrrrrrrrrrr" "................" "xxxmppppzZbB...." "bbbbbbbbbbbbbbbb"
	"BZxBmmmmmmmmmmmm" "..........x....." "qqqq....bz......" "bbbbbbbbvvvvvvvv"
	"BBw.xxBZx.xx.bxx" "mmmmxxx.mmmmmmmm" "bbbbbbbbzzxb...." "pxpp..ff......mm";
static const char two_byte[] =
	"mmmmx.....x.xm.B" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm" "......x.mxBxxxxx"
	"mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
	"zzzzzzzzzzzzzzzz" "mmmmmmmmmmmmmmmm" "...mBmxx...mBmmm" "mmmmmmmmmmBmmmmm"
	"mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
/* clang-format on */

#define REX_B 1
#define REX_X 2
#define REX_R 4
#define REX_W 8

static int64_t take_signed(struct cursor *code, unsigned bytes)
{
	uint64_t sign = bytes ? 1ULL << (8 * bytes - 1) : 0;

	return (int64_t)((cursor_uint(code, bytes) ^ sign) - sign);
}

/* Reads the rest of the opcode that begins with `first`, and returns what follows it. */
static char take_opcode(struct cursor *code, uint8_t first, uint16_t *opcode)
{
	if (first == 0x0f) {
		uint8_t second = cursor_u8(code);

		*opcode = 0x100 | second;
		if (second == 0x38 || second == 0x3a)
			*opcode = 0x200 | cursor_u8(code);
		return two_byte[second];
	}
	if (first == 0xc4 || first == 0xc5 || first == 0x62) {
		uint8_t payload = (uint8_t)cursor_uint(code, first == 0xc5   ? 1
							     : first == 0xc4 ? 2
									     : 3);
		uint8_t map = first == 0xc5 ? 1 : payload & 7, last = cursor_u8(code);

		*opcode = 0x200 | last;
		return map == 1 ? two_byte[last] : map == 3 ? 'B' : 'm';
	}
	*opcode = first;
	return one_byte[first];
}

static void take_modrm(struct cursor *code, uint8_t rex, struct x86_instruction *instruction)
{
	uint8_t modrm = cursor_u8(code), mode = modrm >> 6, low = modrm & 7;
	uint8_t high = rex & REX_B ? 8 : 0;
	bool has_sib = mode != 3 && low == 4, indexed = false;

	instruction->reg = (modrm >> 3 & 7) | (rex & REX_R ? 8 : 0);
	if (mode == 3) {
		instruction->direct = low | high;
		return;
	}
	if (has_sib) {
		uint8_t sib = cursor_u8(code);

		indexed = (sib >> 3 & 7) != 4 || (rex & REX_X);
		low = sib & 7;
	}
	bool baseless = mode == 0 && low == 5;

	if (baseless && !has_sib)
		instruction->base = X86_RIP;
	else if (!baseless && !indexed)
		instruction->base = low | high;
	instruction->displacement = (int32_t)take_signed(code, mode == 2 || baseless ? 4 : mode);
}

static unsigned immediate_bytes(char form, bool narrow, const struct x86_instruction *instruction)
{
	unsigned operand = narrow && !instruction->wide ? 2 : 4;

	switch (form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'z':
	case 'Z':
		return operand;
	case 'v':
		return instruction->wide ? 8 : operand;
	case 'q':
		return 8;
	case 'f':
		return (instruction->reg & 7) > 1 ? 0 : instruction->opcode == 0xf6 ? 1 : operand;
	default:
		return 0;
	}
}

bool x86_decode(struct cursor code, struct x86_instruction *instruction)
{
	size_t before = code.left;
	uint8_t first = cursor_u8(&code), rex = 0;
	bool narrow = false;

	for (; one_byte[first] == 'p' || one_byte[first] == 'r'; first = cursor_u8(&code)) {
		narrow |= first == 0x66;
		rex = one_byte[first] == 'r' ? first : 0;
	}
	*instruction = (struct x86_instruction){ .wide = rex & REX_W,
						 .reg = (first & 7) | (rex & REX_B ? 8 : 0),
						 .direct = X86_NO_REGISTER,
						 .base = X86_NO_REGISTER };
	char form = take_opcode(&code, first, &instruction->opcode);

	if (strchr("mBZf", form))
		take_modrm(&code, rex, instruction);
	instruction->immediate = take_signed(&code, immediate_bytes(form, narrow, instruction));
	instruction->size = (uint8_t)(before - code.left);
	return form != 'x' && !code.failed && before - code.left <= X86_MAX_INSTRUCTION_BYTES;
}
