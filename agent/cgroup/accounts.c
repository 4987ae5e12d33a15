/*
 * Most cgroups of a host are idle, and a file takes microseconds to read. So the CPU time of each
 * is read first, and the rest only where something may have changed. All but the levels are totals,
 * so what is read late is not lost.
 */
#include "agent/cgroup/accounts.h"

#include "agent/cgroup/layout.h"
#include "agent/files/cgroupfs.h"
#include "agent/files/proc.h"
#include "tally/wire/event.h"

/* An idle cgroup is read in full once in so many readings, since reclaim can shrink its memory. */
#define IDLE_READINGS 6

/* The working set is the memory in use, less the cache that has not been used lately. */
enum { INACTIVE_FILE = ACCOUNTS, FIGURES };

static const char *const event_names[ACCOUNTS] = {
	TALLY_CGROUP_CPU,     TALLY_CGROUP_THROTTLED,	"cgroup-cpu-pressure",
	"cgroup-io-pressure", "cgroup-memory-pressure", "cgroup-memory",
};

/* Where a figure is. For each cgroup the first row whose hierarchy has it is used. */
static const struct figure_file {
	int figure;
	enum hierarchy hierarchy;
	const char *file, *key;
	uint64_t unit;
} places[] = {
	{ ACCOUNT_CPU, HIERARCHY_CPUACCT, "cpuacct.usage", "", 1 },
	{ ACCOUNT_CPU, HIERARCHY_V2, "cpu.stat", "usage_usec ", NS_PER_US },
	{ ACCOUNT_THROTTLED, HIERARCHY_CPU, "cpu.stat", "throttled_time ", 1 },
	{ ACCOUNT_THROTTLED, HIERARCHY_V2, "cpu.stat", "throttled_usec ", NS_PER_US },
	/* The first line is `some`: the time in which at least one task was stalled. */
	{ ACCOUNT_CPU_PRESSURE, HIERARCHY_V2, "cpu.pressure", "total=", NS_PER_US },
	{ ACCOUNT_IO_PRESSURE, HIERARCHY_V2, "io.pressure", "total=", NS_PER_US },
	{ ACCOUNT_MEMORY_PRESSURE, HIERARCHY_V2, "memory.pressure", "total=", NS_PER_US },
	{ ACCOUNT_MEMORY, HIERARCHY_MEMORY, "memory.usage_in_bytes", "", 1 },
	{ ACCOUNT_MEMORY, HIERARCHY_V2, "memory.current", "", 1 },
	{ INACTIVE_FILE, HIERARCHY_MEMORY, "memory.stat", "total_inactive_file ", 1 },
	{ INACTIVE_FILE, HIERARCHY_V2, "memory.stat", "inactive_file ", 1 },
};

struct figure {
	const struct figure_file *place; /* NULL while it is unknown */
	uint64_t total;
	uint64_t gain; /* at the latest reading */
	bool has_changed;
	uint64_t below; /* the gains, or levels, of its descendants */
	int64_t own;	/* not yet taken */
};

struct cgroup_figures {
	struct figure figures[FIGURES];
	bool was_checked, is_shadowed;
};

struct Accounts {
	CgroupTree *tree;
	unsigned readings;
};

struct request {
	struct cgroup *cgroup;
	const struct figure_file *place;
};

enum account account_of_event(const char *name)
{
	enum account account = 0;

	while (account < ACCOUNT_MEMORY && !g_str_equal(event_names[account], name))
		account++;
	return account;
}

const char *account_event(enum account account)
{
	return event_names[account];
}

static struct cgroup_figures *figures_of(const struct cgroup *cgroup)
{
	return (struct cgroup_figures *)cgroup->data;
}

static struct figure *figure_of(const struct cgroup *cgroup, int figure)
{
	return &figures_of(cgroup)->figures[figure];
}

static const struct figure_file *find_place(const struct cgroup *cgroup, int figure)
{
	for (const struct figure_file *place = places; place < places + G_N_ELEMENTS(places);
	     place++)
		if (place->figure == figure && cgroup->inodes[place->hierarchy])
			return place;
	return NULL;
}

static struct cgroupfs_number number_at(const Accounts *accounts, const struct cgroup *cgroup,
					const struct figure_file *place)
{
	return (struct cgroupfs_number){ cgroup_tree_mount(accounts->tree, place->hierarchy),
					 cgroup->path->text, place->file, place->key };
}

uint32_t accounts_first_process(const Accounts *accounts, const struct cgroup *cgroup)
{
	for (enum hierarchy hierarchy = 0; hierarchy < HIERARCHIES; hierarchy++) {
		struct cgroupfs_number pid =
			number_at(accounts, cgroup,
				  &(struct figure_file){ 0, hierarchy, "cgroup.procs", "" });

		if (cgroup->inodes[hierarchy])
			cgroupfs_read_numbers(&pid, 1);
		if (pid.is_known)
			return pid.value;
	}
	return 0;
}

static bool may_have_changed(const Accounts *accounts, const struct cgroup *cgroup, int figure,
			     unsigned index)
{
	const struct figure *cpu = figure_of(cgroup, ACCOUNT_CPU);

	if (figure == ACCOUNT_CPU || accounts->readings == 1 || cgroup->is_new)
		return true;
	if (figure == INACTIVE_FILE)
		return figure_of(cgroup, ACCOUNT_MEMORY)->has_changed;
	return !cpu->place || cpu->has_changed || figure_of(cgroup, figure)->has_changed ||
	       (accounts->readings + index) % IDLE_READINGS == 0;
}

/* A total that was not known before may be of any age, unless its cgroup is new. */
static void take_number(const struct request *request, const struct cgroupfs_number *number)
{
	struct figure *figure = figure_of(request->cgroup, request->place->figure);
	uint64_t total = number->value * request->place->unit;
	bool has_base = figure->place == request->place || request->cgroup->is_new;

	if (!number->is_known)
		return;
	figure->gain = has_base ? total - MIN(figure->total, total) : 0;
	figure->has_changed = total != figure->total;
	figure->place = request->place;
	figure->total = total;
}

static void read_figures(Accounts *accounts, int first, int last)
{
	const GPtrArray *all = cgroup_tree_all(accounts->tree);
	g_autoptr(GArray) requests = g_array_new(false, false, sizeof(struct request));
	g_autoptr(GArray) numbers = g_array_new(false, false, sizeof(struct cgroupfs_number));

	for (unsigned i = 0; i < all->len; i++) {
		for (int figure = first; figure <= last; figure++) {
			struct request request = { all->pdata[i],
						   find_place(all->pdata[i], figure) };
			bool is_due = request.place &&
				      may_have_changed(accounts, request.cgroup, figure, i);

			figure_of(request.cgroup, figure)->gain = 0;
			figure_of(request.cgroup, figure)->has_changed = false;
			if (!is_due)
				continue;

			struct cgroupfs_number number =
				number_at(accounts, request.cgroup, request.place);

			g_array_append_val(requests, request);
			g_array_append_val(numbers, number);
		}
	}
	cgroupfs_read_numbers((struct cgroupfs_number *)numbers->data, numbers->len);
	for (unsigned i = 0; i < requests->len; i++)
		take_number(&g_array_index(requests, struct request, i),
			    &g_array_index(numbers, struct cgroupfs_number, i));
}

/*
 * Where both versions are mounted, a process can have one path in v2 and another in v1. Its samples
 * go by the first, and so must its CPU time, or that would be counted under both.
 */
static void check_shadow(const Accounts *accounts, const struct cgroup *cgroup)
{
	struct cgroup_figures *all = figures_of(cgroup);
	char text[4096];

	if (all->was_checked || cgroup->inodes[HIERARCHY_V2] || !all->figures[ACCOUNT_CPU].gain ||
	    !cgroup_tree_mount(accounts->tree, HIERARCHY_V2))
		return;

	uint32_t pid = accounts_first_process(accounts, cgroup);
	const char *line = pid && proc_read((pid_t)pid, "cgroup", text, sizeof(text)) > 0
				   ? strstr(text, "\n0::")
				   : NULL;
	g_autofree char *path =
		line ? g_strndup(line + strlen("\n0::"), strcspn(line + strlen("\n0::"), "\n"))
		     : NULL;

	all->was_checked = true;
	all->is_shadowed = path && !g_str_has_prefix(cgroup->path->text, path);
}

bool account_is_known(const struct cgroup *cgroup, enum account account)
{
	return figure_of(cgroup, account)->place &&
	       !(account == ACCOUNT_CPU && figures_of(cgroup)->is_shadowed);
}

static uint64_t whole_of(const struct cgroup *cgroup, enum account account)
{
	const struct figure *figure = figure_of(cgroup, account);

	return account == ACCOUNT_MEMORY
		       ? figure->total - MIN(figure_of(cgroup, INACTIVE_FILE)->total, figure->total)
		       : figure->gain;
}

/*
 * What a removed cgroup used after it was last read stays in its parent's total, and so becomes the
 * parent's own. Each cgroup is held back by its own quota, so that account has no descendants'
 * part.
 */
static void settle(const struct cgroup *cgroup, enum account account)
{
	struct figure *figure = figure_of(cgroup, account);
	uint64_t whole =
		account_is_known(cgroup, account) ? whole_of(cgroup, account) : figure->below;
	int64_t own = (int64_t)(whole - figure->below);

	if (cgroup->parent && account != ACCOUNT_THROTTLED)
		figure_of(cgroup->parent, account)->below += whole;
	figure->below = 0;
	/* A child is read after its parent, and so is ahead of it until the next reading. */
	if (account == ACCOUNT_CPU)
		figure->own = MAX(figure->own + own, -(int64_t)whole);
	else
		figure->own = (account == ACCOUNT_MEMORY ? 0 : figure->own) + MAX(own, 0);
}

bool accounts_read(Accounts *accounts)
{
	const GPtrArray *all = cgroup_tree_all(accounts->tree);

	if (!cgroup_tree_scan(accounts->tree))
		return false;
	accounts->readings++;
	read_figures(accounts, ACCOUNT_CPU, ACCOUNT_CPU);
	read_figures(accounts, ACCOUNT_THROTTLED, ACCOUNT_MEMORY);
	read_figures(accounts, INACTIVE_FILE, INACTIVE_FILE);
	for (unsigned i = all->len; i--;) {
		check_shadow(accounts, all->pdata[i]);
		for (enum account account = 0; account < ACCOUNTS; account++)
			settle(all->pdata[i], account);
	}
	return true;
}

uint64_t account_take(struct cgroup *cgroup, enum account account, double part)
{
	struct figure *figure = figure_of(cgroup, account);
	int64_t own = MAX(figure->own, 0), taken = part < 1 ? (int64_t)((double)own * part) : own;

	if (account == ACCOUNT_MEMORY)
		return own;
	figure->own -= taken;
	return taken;
}

static char *find_mount(enum hierarchy hierarchy)
{
	static const char *const controllers[HIERARCHIES] = { "", "cpuacct", "cpu", "memory" };

	return cgroup_layout_mount(controllers[hierarchy]);
}

Accounts *accounts_new(const char *const *mounts, const char *top)
{
	Accounts *accounts = g_new0(Accounts, 1);
	char *found[HIERARCHIES] = { NULL };

	for (int i = 0; !mounts && i < HIERARCHIES; i++)
		found[i] = find_mount(i);
	accounts->tree = cgroup_tree_new(mounts ?: (const char *const *)found, top,
					 sizeof(struct cgroup_figures));
	for (int i = 0; i < HIERARCHIES; i++)
		g_free(found[i]);
	accounts_read(accounts);
	return accounts;
}

void accounts_free(Accounts *accounts)
{
	cgroup_tree_free(accounts->tree);
	g_free(accounts);
}

const CgroupTree *accounts_tree(const Accounts *accounts)
{
	return accounts->tree;
}

struct AccountMeter {
	char *path, *mounts[HIERARCHIES];
	enum account account;
};

AccountMeter *account_meter_new(const char *path, enum account account)
{
	AccountMeter *meter = g_new(AccountMeter, 1);

	*meter = (AccountMeter){ g_strdup(path), .account = account };
	for (int i = 0; i < HIERARCHIES; i++)
		meter->mounts[i] = find_mount(i);
	return meter;
}

void account_meter_free(AccountMeter *meter)
{
	for (int i = 0; i < HIERARCHIES; i++)
		g_free(meter->mounts[i]);
	g_free(meter->path);
	g_free(meter);
}

static bool read_total(const AccountMeter *meter, int figure, uint64_t *value)
{
	for (const struct figure_file *place = places; place < places + G_N_ELEMENTS(places);
	     place++) {
		struct cgroupfs_number number = { meter->mounts[place->hierarchy], meter->path,
						  place->file, place->key };

		if (place->figure != figure || !number.mount)
			continue;
		cgroupfs_read_numbers(&number, 1);
		*value = number.value * place->unit;
		if (number.is_known)
			return true;
	}
	return false;
}

bool account_meter_read(AccountMeter *meter, uint64_t *value)
{
	uint64_t inactive = 0;

	if (!read_total(meter, meter->account, value))
		return false;
	if (meter->account == ACCOUNT_MEMORY && read_total(meter, INACTIVE_FILE, &inactive))
		*value -= MIN(inactive, *value);
	return true;
}
