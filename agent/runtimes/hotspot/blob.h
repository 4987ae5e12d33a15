/* A blob is the JVM's word for one piece of generated code, with its header. */
#pragma once

#include "agent/runtimes/cache/cookie.h"
#include "agent/runtimes/hotspot/jvm.h"

enum blob_kind {
	BLOB_STUB, /* a helper that is no Java method */
	BLOB_INTERPRETER,
	BLOB_COMPILED, /* a Java method, which the JVM calls an nmethod */
	BLOB_WRAPPER,  /* the code that calls a native method */
};

struct blob_name {
	uint64_t serial; /* no other name of any JVM has had it */
	char text[64];
};

/* Addresses are the process's own. */
struct blob {
	struct cookie cookie;
	enum blob_kind kind;
	const struct blob_name *name;
	uint64_t start, end, code;
	uint64_t frame_complete; /* where the prologue ends; 0 if the JVM does not say */
	uint32_t frame_bytes;	 /* with the return address; 0 if the JVM does not say */

	/* Of a method. */
	int32_t original_pc_offset; /* where a deoptimized frame keeps its true return address */
	uint64_t method, stubs, deopt_handlers[2];
	uint64_t pcs, pcs_end, scopes, scopes_end, metadata;
};

/* NULL if no code is at that address. The cookie has been checked for the current sample. */
struct blob *blob_at(struct jvm *jvm, uint64_t address);
