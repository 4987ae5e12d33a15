/*
 * Kernel records, parsed. They all enter here, from a live ring, a perf.data file or a test.
 * A record borrows from the bytes that it was parsed from.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "tally/base/error.h"

struct record_sample {
	uint64_t ip;
	uint64_t period;
	uint64_t cgroup_id;    /* 0 where the kernel gives none */
	const uint64_t *chain; /* with the kernel's PERF_CONTEXT_ markers; NULL if not asked for */
	size_t chain_length;
	uint64_t regs_abi; /* PERF_SAMPLE_REGS_ABI_NONE for a task with no user side */
	uint64_t regs_mask;
	const uint64_t *regs; /* one for each bit of the mask */
	const uint8_t *stack; /* from the user stack pointer up; NULL if not asked for */
	size_t stack_bytes;   /* those really copied */
	size_t stack_asked_bytes;
	const uint64_t *read; /* the words of PERF_SAMPLE_READ */
	size_t read_words;
	/* A waiting thread's language frames, which were read with its stack; or NULL. */
	const struct walk_message *walk;
	bool lacks_user_side;  /* its user frames were deferred, and never came */
	bool precise;	       /* the CPU gave `ip`, and the chain is that of a later interrupt */
	bool wants_no_callers; /* its event asks for neither a chain nor a stack */
};

struct record_mmap {
	uint64_t start, length, file_offset;
	uint32_t major, minor;
	uint64_t inode;
	const uint8_t *build_id; /* in place of the device and inode, if its length is not 0 */
	size_t build_id_length;
	const char *path;
};

struct record {
	uint32_t type; /* PERF_RECORD_; an MMAP is given as an MMAP2 */
	uint16_t misc;
	uint32_t pid, tid;
	int32_t cpu; /* -1 where unknown */
	uint64_t time_ns;
	uint64_t id;
	union {
		struct record_sample sample;
		struct record_mmap mmap;
		const char *comm;
		struct {
			uint32_t parent_pid, parent_tid;
		} task; /* FORK and EXIT */
		struct {
			uint64_t id;
			const char *path;
		} cgroup;
		struct {
			uint64_t address;
			uint32_t length;
			bool removed;
			const char *name;
		} ksymbol;
		uint64_t lost; /* LOST and LOST_SAMPLES */
	};
};

/* Parses `size` bytes, aligned to 8, that an event opened with `attr` wrote. False if malformed. */
bool record_parse(const struct perf_event_attr *attr, const void *bytes, size_t size,
		  struct record *record);

/* The value of a group's member in a sample's PERF_SAMPLE_READ. False if it has no such member. */
bool record_read_value(const struct perf_event_attr *attr, const struct record_sample *sample,
		       unsigned member, uint64_t *value);
