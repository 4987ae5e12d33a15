/*
 * A named, merged profile, and its formats.
 *
 * Frames merge by the name that they are shown under: C++ and Rust demangled, a nameless function
 * as file+0xstart. The process name is outermost, then "[no stack]" or "[truncated]" where a stack
 * is not whole. Samples that the kernel lost are the stack "[lost]", and those that Tally discarded
 * and cannot scale back are "[dropped]". Sums have 128 bits, and no output depends on
 * the order in which things were added. One thread at a time.
 */
#pragma once

#include "tally/audit/result.h"
#include "tally/profile/tree.h"

#define TALLY_LOST "[lost]"
#define TALLY_DROPPED "[dropped]"
#define TALLY_OTHER "[other]"

typedef struct TallyProfile TallyProfile;

/* Where one name is of several kinds, the later one here wins. */
enum tally_kind {
	KIND_USER,
	KIND_JIT,
	KIND_PYTHON,
	KIND_RUBY,
	KIND_PHP,
	KIND_JAVA,
	KIND_JS,
	KIND_KERNEL,
	KIND_MARKER,
	KIND_PROCESS
};
enum tally_value { VALUE_WEIGHT, VALUE_SAMPLES, TALLY_VALUES };
/* A diff has both sides in one tree. */
enum tally_side { SIDE_MAIN, SIDE_BASE, TALLY_SIDES };

TallyProfile *tally_profile_new(void);
void tally_profile_free(TallyProfile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyProfile, tally_profile_free)

/* "weight" or "samples". NULL is weight. */
bool tally_value_parse(const char *text, enum tally_value *value, GError **error);
const char *tally_value_text(enum tally_value value);

/* The cost by which a table of functions is ordered. */
enum tally_sort { SORT_SELF, SORT_TOTAL };

/* "self" or "total". NULL leaves `sort` alone. */
bool tally_sort_parse(const char *text, enum tally_sort *sort, GError **error);

/* "sum" or "level". */
const char *tally_aggregation_name(Tally__Aggregation aggregation);

/* What to write. All but `event` may be left zero. */
struct tally_render {
	const char *event;
	enum tally_value value;
	enum tally_sort sort;
	const char *unit; /* of the weights; NULL if nothing says, which shows as a count */
	Tally__Aggregation aggregation; /* a level is averaged before it is added to the profile */
	const TallyAuditResult *audit;
	int64_t from_ns, to_ns;
	size_t max_nodes;    /* 0 for the format's own limit */
	size_t max_rows;     /* of top functions; 0 for TALLY_DEFAULT_ROWS */
	size_t max_bytes;    /* of the result; 0 for any */
	int64_t deadline_ns; /* monotonic; 0 for none */
	u128 whole;	     /* the total before any filter; 0 if there was none */
	double base_scale; /* what a diff's base is multiplied by; 0 to give both sides one total */
	const json_t *fields; /* more for the JSON answer; they replace its own */
	const char *note;     /* more lines for the heading of the others */
	/* Whose functions to list, if `profile` is a view of it that turns stacks round. */
	const TallyProfile *listed;
	/* When the data in the range begins, and for how long there is any. 0 if there is none. */
	int64_t data_from_ns, duration_ns;
	bool uncompressed;    /* pprof as the bare message */
	size_t max_locations; /* of a pprof sample, from its leaf; 0 for all */
};

struct tally_range;
/* Sets the data's times to those of the union of these ranges, which it sorts. */
void tally_render_set_data(struct tally_render *render, struct tally_range *ranges,
			   size_t n_ranges);

#define TALLY_DEFAULT_ROWS 100

struct tally_format {
	const char *name;
	const char *content_type;
	size_t max_nodes; /* 0 for all */
	void (*write)(GString *out, const TallyProfile *profile, const struct tally_render *render);
	bool binary;
	bool located; /* it has room for mappings, lines and labels; see lines.h */
	bool single;  /* it has no room for the base of a diff */
};

/* json, top, folded, pprof, otlp or svg. */
const struct tally_format *tally_format_find(const char *name, GError **error);
bool tally_format_check_diff(const struct tally_format *format, GError **error);
/* NULL only if the result would pass `max_bytes`, or the deadline has passed. */
GBytes *tally_profile_render(const TallyProfile *profile, const struct tally_format *format,
			     const struct tally_render *render);

/* Comment lines that head a table: what was measured, the note, and the audit. */
void tally_profile_comment(GString *out, const TallyProfile *profile,
			   const struct tally_render *render);

/* Building one frame by frame. Node 0 is the empty stack. */

/* Appends the name that `function` is shown under. */
void tally_function_display(GString *out, const struct tally_function *function);
/* The name that its file is shown under, such as libz.so.1 or [kernel]. It borrows from it. */
const char *tally_function_file(const struct tally_function *function);
/* Interns `text`, made printable. A process never merges with a function of the same name. */
uint32_t tally_profile_name(TallyProfile *profile, const char *text, enum tally_kind kind);
uint32_t tally_profile_function(TallyProfile *profile, const struct tally_function *function);
uint32_t tally_profile_child(TallyProfile *profile, uint32_t parent, uint32_t name);
/* Where a sample's own frames start. Either argument may be NULL or "". */
uint32_t tally_profile_stem(TallyProfile *profile, const char *comm, const char *marker);
void tally_profile_add(TallyProfile *profile, enum tally_side side, uint32_t node, u128 samples,
		       u128 weight);
/* The same for samples that have these labels, from tally_profile_labels(). 0 is none. */
void tally_profile_add_labelled(TallyProfile *profile, enum tally_side side, uint32_t node,
				uint32_t labels, u128 samples, u128 weight);
/*
 * Takes from the facts of the samples how unequal their periods were, and how far they are scaled.
 */
void tally_profile_add_facts(TallyProfile *profile, enum tally_side side,
			     const struct tally_facts *facts);

/* The ways in which a sample that was taken can be missing from every stack. */
enum tally_loss { LOSS_LOST, LOSS_DROPPED, TALLY_LOSSES };

/* The frame that stands for it. */
const char *tally_loss_name(enum tally_loss loss);
u128 tally_loss_value(const struct tally_facts *facts, enum tally_loss loss,
		      enum tally_value value);
/* Widens intervals by the losses of a whole source, and with `drawn` adds them as stacks. */
void tally_profile_add_losses(TallyProfile *profile, enum tally_side side,
			      const struct tally_facts *facts, bool drawn);

u128 tally_profile_total(const TallyProfile *profile, enum tally_side side, enum tally_value value);
/* The samples or the weight of the stack that ends at `node`. */
u128 tally_profile_stack_value(const TallyProfile *profile, enum tally_side side, uint32_t node,
			       enum tally_value value);
/* The total less the frames of losses. */
u128 tally_profile_kept(const TallyProfile *profile, enum tally_side side, enum tally_value value);
size_t tally_profile_bytes(const TallyProfile *profile);

/* Reading one. */

#define TALLY_NO_NAME UINT32_MAX

struct tally_name {
	const char *text;
	enum tally_kind kind;
	uint32_t site; /* 0 unless it stands for one place in a function; see lines.h */
};

/* Valid until the next addition. */
const struct tally_name *tally_profile_names(const TallyProfile *profile, size_t *n_names);
/* The name of the function that is shown as `text`, or TALLY_NO_NAME. */
uint32_t tally_profile_find(const TallyProfile *profile, const char *text);
/* By text, then kind: the order that breaks every tie. */
int tally_name_compare(const struct tally_name *a, const struct tally_name *b);
bool tally_name_is_loss(const struct tally_name *name);
const char *tally_kind_text(enum tally_kind kind);

enum tally_view { VIEW_CALLS, VIEW_INVERTED, VIEW_CALLERS, VIEW_CALLEES };

/*
 * The stacks that hold `function`, or all if it is NULL, seen another way. VIEW_CALLERS starts from
 * its outermost frame and VIEW_CALLEES from its innermost, so recursion is never counted twice.
 * NULL if the result would pass `max_bytes`, or at the monotonic `deadline_ns` unless that is 0.
 */
TallyProfile *tally_profile_view(const TallyProfile *profile, enum tally_view view,
				 const char *function, size_t max_bytes, int64_t deadline_ns);
