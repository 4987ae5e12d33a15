#include "agent/perf/topdown.h"

#include <math.h>

#include "agent/perf/pmu.h"
#include "tally/wire/event.h"

#define PREFIX TOPDOWN_EVENT "-"
#define SLOTS "slots"

/* The kernel knows these by their codes, however they were spelled. */
#define EVENT_AND_MASK 0xffff
#define SLOTS_CODE 0x0400
#define FIRST_PART_CODE 0x8000
#define PART_NUMBER_BITS 0x0700

#define ANY_THREAD (UINT64_C(1) << 21)
#define MAX_SLOTS_PER_CYCLE 64

static const char *const parts[] = { PREFIX "retiring", PREFIX "bad-spec", PREFIX "fe-bound",
				     PREFIX "be-bound", NULL };
static const char *const older_set[] = { PREFIX "total-slots",	    PREFIX "slots-retired",
					 PREFIX "slots-issued",	    PREFIX "fetch-bubbles",
					 PREFIX "recovery-bubbles", NULL };

static GPtrArray *find_cores(const char *sysfs)
{
	g_autoptr(GPtrArray) kinds = pmu_hybrid_cores(sysfs);

	return kinds->len ? g_steal_pointer(&kinds) : pmu_find(sysfs, "cpu");
}

static bool has_event(const Pmu *pmu, const char *name)
{
	return pmu_set_event(pmu, name, &(struct encoding){ 0 }, NULL);
}

static char *full_name(const Pmu *core, const char *name, bool with_pmu)
{
	return with_pmu ? g_strdup_printf("%s/%s/", core->name, name) : g_strdup(name);
}

static void add_event(GArray *events, const Pmu *core, const char *name, bool hybrid)
{
	if (!has_event(core, name))
		return;

	struct event event = { .name = full_name(core, name, hybrid),
			       .encodings = { pmu_encoding(core, hybrid) },
			       .n_encodings = 1 };

	pmu_set_event(core, name, &event.encodings[0], NULL);
	pmu_read_unit(core, name, &event);
	g_array_append_val(events, event);
}

bool topdown_lookup(GArray *events, const char *name, const char *sysfs)
{
	bool is_set = g_str_equal(name, TOPDOWN_EVENT);
	unsigned before = events->len;

	if (!is_set && !g_str_equal(name, SLOTS) && !g_str_has_prefix(name, PREFIX))
		return false;

	g_autoptr(GPtrArray) cores = find_cores(sysfs);

	for (unsigned i = 0; i < cores->len; i++) {
		const Pmu *core = cores->pdata[i];
		const char *const one[] = { name, NULL };
		const char *const *names = !is_set		       ? one
					   : has_event(core, parts[0]) ? parts
								       : older_set;

		for (; *names; names++)
			add_event(events, core, *names, cores->len > 1);
	}
	if (is_set && events->len == before) {
		struct event absent = { .name = g_strdup(name),
					.encodings = { { .type = PERF_TYPE_RAW } },
					.n_encodings = 1,
					.topdown = TOPDOWN_ABSENT };

		g_array_append_val(events, absent);
	}
	return events->len > before;
}

static const Pmu *core_of(const GPtrArray *cores, const struct event *event)
{
	for (unsigned i = 0; event->n_encodings == 1 && i < cores->len; i++)
		if (((const Pmu *)cores->pdata[i])->type == event->encodings[0].type)
			return cores->pdata[i];
	return NULL;
}

static enum topdown_role role_of(const GPtrArray *cores, const struct event *event)
{
	const Pmu *core = core_of(cores, event);
	uint64_t code = event->encodings[0].config[0] & EVENT_AND_MASK;

	if (!core || event->topdown)
		return event->topdown;
	if (code == SLOTS_CODE && has_event(core, SLOTS))
		return TOPDOWN_SLOTS;
	if ((code & ~PART_NUMBER_BITS) == FIRST_PART_CODE && has_event(core, SLOTS))
		return TOPDOWN_PART;
	if (!g_str_has_prefix(tally_event_split(event->name).name, PREFIX))
		return TOPDOWN_NONE;
	return event->encodings[0].config[0] & ANY_THREAD ? TOPDOWN_OF_CORE : TOPDOWN_OF_THREAD;
}

static bool is_gathered(const struct event *event)
{
	return event->topdown != TOPDOWN_NONE && event->topdown != TOPDOWN_ABSENT;
}

static bool count_alike(const struct event *a, const struct event *b)
{
	return a->encodings[0].type == b->encodings[0].type && a->pinned == b->pinned &&
	       a->exclude_user == b->exclude_user && a->exclude_kernel == b->exclude_kernel &&
	       a->exclude_host == b->exclude_host && a->exclude_guest == b->exclude_guest;
}

/* Moves events from one list to another, a group at a time. */
struct arranger {
	GArray *from, *to;
	const GPtrArray *cores;
	bool *moved;
	unsigned group, group_start; /* in `to`, of the one that is being filled */
};

static bool is_in_braces(const GArray *events, unsigned index)
{
	unsigned group = event_at(events, index)->group;

	return (index && event_at(events, index - 1)->group == group) ||
	       (index + 1 < events->len && event_at(events, index + 1)->group == group);
}

/* Whether two top-down events belong in one group. */
static bool go_together(const GArray *events, unsigned a, unsigned b)
{
	return is_gathered(event_at(events, b)) &&
	       count_alike(event_at(events, a), event_at(events, b)) &&
	       (event_at(events, a)->group == event_at(events, b)->group ||
		(!is_in_braces(events, a) && !is_in_braces(events, b)));
}

/* The kernel refuses a second copy of `slots`, or of a part, in one group. */
static bool is_repeat(const struct arranger *arranger, const struct event *event)
{
	for (unsigned i = arranger->group_start; is_gathered(event) && i < arranger->to->len; i++)
		if (event_at(arranger->to, i)->topdown == event->topdown &&
		    event_at(arranger->to, i)->encodings[0].config[0] ==
			    event->encodings[0].config[0])
			return true;
	return false;
}

/* Hosts differ in their scales, so counts can be added across them only once they are in slots. */
static void count_in_slots(struct event *event)
{
	double scale = event->unit_scale;

	if (!is_gathered(event) || scale < 1 || scale > MAX_SLOTS_PER_CYCLE ||
	    scale != floor(scale))
		return;
	event->multiplier = (unsigned)scale;
	event->unit_scale = 1;
}

static void move(struct arranger *arranger, unsigned index)
{
	const struct event *event = event_at(arranger->from, index);

	arranger->moved[index] = true;
	if (is_repeat(arranger, event))
		return;

	struct event *copy = event_list_add_copy(arranger->to, event, NULL);

	copy->group = arranger->group;
	copy->weak |= is_gathered(event) && !is_in_braces(arranger->from, index);
	count_in_slots(copy);
}

static void add_slots(struct arranger *arranger, const struct event *part)
{
	const Pmu *core = core_of(arranger->cores, part);
	struct event *slots = event_list_add_copy(arranger->to, part, NULL);

	g_free(slots->name);
	slots->name = full_name(
		core, SLOTS, g_str_has_prefix(part->name, core->name) && strchr(part->name, '/'));
	if (part->exclude_user || part->exclude_kernel)
		event_name_modes(slots, !part->exclude_user, !part->exclude_kernel,
				 !part->exclude_hv);
	slots->encodings[0].config[0] = SLOTS_CODE;
	slots->topdown = TOPDOWN_SLOTS;
	slots->group = arranger->group;
}

static void move_with_role(struct arranger *arranger, unsigned first, enum topdown_role role)
{
	for (unsigned i = first; i < arranger->from->len; i++) {
		const struct event *event = event_at(arranger->from, i);

		if (arranger->moved[i] || event->topdown != role ||
		    !go_together(arranger->from, first, i))
			continue;
		if (role == TOPDOWN_PART && arranger->to->len == arranger->group_start)
			add_slots(arranger, event);
		move(arranger, i);
	}
}

/* The first top-down event of the group at `first`, if all its others go with that; else -1. */
static int find_sole_set(const struct arranger *arranger, unsigned first)
{
	const GArray *from = arranger->from;
	int found = -1;

	for (unsigned i = 0; i < from->len; i++) {
		if (event_at(from, i)->group != event_at(from, first)->group ||
		    !is_gathered(event_at(from, i)))
			continue;
		if (found >= 0 && !go_together(from, found, i))
			return -1;
		found = found < 0 ? (int)i : found;
	}
	return found;
}

/* Other events stay beside the top-down ones of their braces, unless those make several groups. */
static void move_group(struct arranger *arranger, unsigned first)
{
	const GArray *from = arranger->from;
	int sole = find_sole_set(arranger, first);
	int set = sole < 0 && is_gathered(event_at(from, first)) ? (int)first : sole;

	arranger->group_start = arranger->to->len;
	for (int role = TOPDOWN_SLOTS; set >= 0 && role <= TOPDOWN_OF_CORE; role++)
		move_with_role(arranger, set, role);
	for (unsigned i = first; set == sole && i < from->len; i++)
		if (event_at(from, i)->group == event_at(from, first)->group &&
		    !is_gathered(event_at(from, i)))
			move(arranger, i);
	arranger->group++;
}

void topdown_arrange(GArray **events, unsigned first_counted, const char *sysfs)
{
	g_autoptr(GPtrArray) cores = NULL;
	bool any = false;

	for (unsigned i = 0; i < (*events)->len; i++) {
		struct event *event = event_at(*events, i);

		if (event->encodings[0].type < PERF_TYPE_RAW)
			continue;
		cores = cores ?: find_cores(sysfs);
		event->topdown = role_of(cores, event);
		any |= i >= first_counted && is_gathered(event);
	}
	if (!any)
		return;

	g_autoptr(GArray) from = g_steal_pointer(events);
	g_autofree bool *moved = g_new0(bool, from->len);
	struct arranger arranger = { from, event_list_new(), cores, moved,
				     event_at(from, first_counted)->group };

	for (unsigned i = 0; i < first_counted; i++)
		event_list_add_copy(arranger.to, event_at(from, i), NULL);
	for (unsigned i = first_counted; i < from->len; i++)
		if (!moved[i])
			move_group(&arranger, i);
	*events = arranger.to;
}

char *topdown_free_events(const char *sysfs)
{
	g_autoptr(GPtrArray) cores = find_cores(sysfs);
	g_autoptr(GString) list = g_string_new(NULL);

	for (unsigned i = 0; i < cores->len; i++)
		for (const char *const *part = parts; *part; part++) {
			const Pmu *core = cores->pdata[i];
			g_autofree char *name = full_name(core, *part, cores->len > 1);

			if (has_event(core, SLOTS) && has_event(core, *part))
				g_string_append_printf(list, "%s%s", list->len ? "," : "", name);
		}
	return list->len ? g_strdup(list->str) : NULL;
}
