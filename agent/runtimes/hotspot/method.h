/* A Java method's name, source file and lines. */
#pragma once

#include "agent/runtimes/cache/cookie.h"
#include "agent/runtimes/hotspot/jvm.h"

struct method {
	struct cookie cookie;
	uint64_t serial; /* no other method of any JVM has had it */
	uint64_t bytecode;
	uint32_t bytecode_size; /* 0 for a native method */
	uint32_t first_line, lines_size;
	const char *name, *file; /* such as java.util.HashMap.get and java/util/HashMap.java */
	const uint8_t *lines;
};

/* NULL if it has not been read, or is known to be stale. */
struct method *method_cached(const struct jvm *jvm, uint64_t address);
/* The same, but it is read if need be. NULL if what lies there is no method. */
struct method *method_at(struct jvm *jvm, uint64_t address);
/* The line of the bytecode at that offset; 0 if it is not known. */
uint32_t method_line(const struct jvm *jvm, const struct method *method, uint32_t offset);
