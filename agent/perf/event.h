/* Events, as perf's syntax names them. docs/events.md has the grammar. Any thread. */
#pragma once

#include <linux/perf_event.h>

#include "agent/perf/cpus.h"

#define EVENT_SYSFS "/sys"
#define EVENT_MAX_ENCODINGS 4 /* kinds of core in one machine */
#define EVENT_MAX_LIST_BYTES 16384
#define EVENT_MAX_PRECISE 3
#define EVENT_MAX_STACK_BYTES 65528 /* the kernel's: a record's size is 16 bits */
/* The kernel does not count this event: it is the time that passes. */
#define EVENT_DURATION "duration_time"

/* What one PMU calls the event. A breakpoint's address and length are config[1] and config[2]. */
struct encoding {
	uint32_t type;
	uint32_t bp_type;
	uint64_t config[3];
	struct cpus *cpus; /* where that PMU counts; NULL for everywhere */
};

/* Who measures an event. */
enum event_origin {
	ORIGIN_PERF,
	ORIGIN_DURATION,
	ORIGIN_WALL_CLOCK, /* perf's CPU clock for running threads, and BPF for the others */
	ORIGIN_CGROUP,	   /* it is read from cgroupfs */
};

/* An event's own way to find callers. */
enum event_callers { CALLERS_USUAL, CALLERS_NONE, CALLERS_FP, CALLERS_DWARF };

/* What an event is among Intel's top-down events. A group has them in this order. */
enum topdown_role {
	TOPDOWN_NONE,
	TOPDOWN_SLOTS,
	TOPDOWN_PART,	   /* of `slots`, which must lead its group */
	TOPDOWN_OF_THREAD, /* an ordinary counter */
	TOPDOWN_OF_CORE,   /* one that counts for both threads of a core */
	TOPDOWN_ABSENT,	   /* the whole set, on a CPU that has none */
};

struct event {
	char *name;	/* its identity: as it was typed, with :u or :k, without its period */
	unsigned group; /* from 0. An event outside braces is a group of its own */
	struct encoding encodings[EVENT_MAX_ENCODINGS]; /* several on a hybrid CPU */
	unsigned n_encodings;
	uint64_t period, frequency_hz; /* 0 where it has none of its own */
	char *unit;		       /* as sysfs gives it, such as "Joules"; or NULL */
	double unit_scale;	       /* one event in that unit; 0 where sysfs gives neither */
	bool exclude_user, exclude_kernel, exclude_hv, exclude_host, exclude_guest, exclude_idle;
	unsigned precise;
	bool most_precise;
	bool pinned, group_read; /* :D and :S hold for a whole group, and are set on each member */
	bool weak;		 /* its group is split if it does not fit */
	bool kernel_only;	 /* it never happens in user mode */
	bool whole_cpus;	 /* its PMU cannot follow a task */
	enum event_origin origin;
	enum topdown_role topdown;
	unsigned multiplier; /* of its counts; 0 for none */
	enum event_callers callers;
	unsigned stack_bytes; /* 0 where it has none of its own */
	unsigned place;	      /* in its list's text. The events of a wildcard share one */
	unsigned cgroup;      /* which of the target's it is counted in */
	char *filter;	      /* of a tracepoint; or NULL */
	char *probed_path;    /* of a uprobe; or NULL. Its encoding points to this */
};

/* An empty array of struct event, which owns them. */
GArray *event_list_new(void);

static inline struct event *event_at(const GArray *events, unsigned index)
{
	return &g_array_index(events, struct event, index);
}

/*
 * Appends the events of `text`, or none. A mistake is TALLY_ERROR_INVALID, and its message points
 * at the place and gives the nearest valid name. `sysfs` is EVENT_SYSFS, or a tree like it.
 * Parsing proves nothing about whether an event opens.
 */
bool event_list_parse(GArray *events, const char *text, const char *sysfs, GError **error);
/* Gives a tracepoint's filter to what was named last in the list that begins at event `first`. */
bool event_list_filter(GArray *events, unsigned first, const char *filter, GError **error);
/* Whether `text` parses on this host. */
bool event_list_check(const char *text, GError **error);

/* Appends a copy of the event, whose name ends with "@" and any `suffix`, and gives it. */
struct event *event_list_add_copy(GArray *events, const struct event *event, const char *suffix);
/* The encoding that counts on `cpu`, or NULL. With -1, the first. */
const struct encoding *event_encoding(const struct event *event, int cpu);
void encoding_apply(const struct encoding *encoding, struct perf_event_attr *attr);
/* Sets the fields of `attr` that say what is counted and in which modes, and no others. */
void event_encode(const struct event *event, const struct encoding *encoding,
		  struct perf_event_attr *attr);
/*
 * Takes the PMUs out of a generic event's encodings, and leaves the choice to the CPU that it is
 * opened on, as Arm's driver needs before Linux 6.6. False if they named none.
 */
bool event_unname_pmus(struct event *event);
/* Adds these modifiers to its name, as in ":u". */
void event_name_modes(struct event *event, bool user, bool kernel, bool hypervisor);
/* Makes an event that counts every mode count only these, and says so in its name. */
void event_set_modes(struct event *event, bool user, bool kernel, bool hypervisor);

/* cpu-clock and task-clock, whose unit is the nanosecond and whose samples come from a timer. */
bool event_is_clock(uint32_t type, uint64_t config);
/*
 * Whether it is the type of the kernel's own hardware or cache events, which each PMU translates.
 */
bool event_is_generic(uint32_t type);
bool event_is_uprobe(uint32_t type);
/* Whether events of this type are counted by the kernel itself, and so never share a counter. */
bool event_is_software(uint32_t type);
