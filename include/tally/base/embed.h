#pragma once

/*
 * Defines NAME and NAME_end around the bytes of a file, whose path is from the top of the tree.
 * The compiler does not see that dependency, so the Makefile must name it.
 */
#define TALLY_EMBED(name, path)                                                                    \
	__asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n" #name "_end:\n"         \
		".popsection");                                                                    \
	extern const char name[] __attribute__((visibility("hidden"))); /* NOLINT */               \
	extern const char name##_end[] __attribute__((visibility("hidden")))

#define TALLY_EMBEDDED_BYTES(name) ((size_t)((uintptr_t)name##_end - (uintptr_t)(name)))
