/* Rules about counts: whether a counter ran, and whether it agrees with the others. */
#include <math.h>

#include "proto/audit/findings.h"

/* Counters start and stop a few hundred events apart, even within a group. */
#define COUNT_SLACK 1000
#define CLOCK_SLACK_NS (5 * NS_PER_MS)
#define EXACT_TOLERANCE 0.01
#define CLOCK_TOLERANCE 0.05
#define SCALED_TOLERANCE 0.25
/* Below this a ratio is mostly the counters' own start and stop. */
#define LEAST_DENOMINATOR 10000

/* A contradiction taints all of the time that its account covers. */
static struct harm tainted_if(bool contradicted, const struct account *account)
{
	double enabled_ns = fmax(account->facts.sum[SUM_ENABLED_NS], 1);

	return (struct harm){ contradicted ? enabled_ns : 0, enabled_ns };
}

static bool differ(double a, double b, double tolerance, double slack)
{
	return fabs(a - b) > fmax(tolerance * fmax(a, b), slack);
}

static bool counts_differ(const struct account *a, const struct account *b, double tolerance)
{
	bool is_clock = books_is_clock(a);

	return differ(a->estimate.scaled, b->estimate.scaled,
		      tolerance + (is_clock ? CLOCK_TOLERANCE : EXACT_TOLERANCE),
		      is_clock ? CLOCK_SLACK_NS : COUNT_SLACK);
}

/* Throttling stops some counters, and has a finding of its own. */
static bool comparable(const struct account *account)
{
	return account->estimate.known && !account->facts.sum[SUM_THROTTLES];
}

/* An earlier member of its group that it should match and does not, or NULL. */
static const struct account *skewed_from(const struct account *account)
{
	if (!comparable(account))
		return NULL;
	for (struct account *const *next = account->peers; *next != account; next++) {
		const struct account *peer = *next;

		if (peer->group != account->group || !comparable(peer))
			continue;
		if (peer->event == account->event && counts_differ(peer, account, 0))
			return peer;
		if (differ(peer->facts.sum[SUM_RUNNING_NS], account->facts.sum[SUM_RUNNING_NS],
			   CLOCK_TOLERANCE, CLOCK_SLACK_NS))
			return peer;
	}
	return NULL;
}

static struct harm measure_group_skew(const struct account *account)
{
	return tainted_if(skewed_from(account), account);
}

static void explain_group_skew(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct account *member = evidence->worst, *peer = skewed_from(member);

	if (peer->event == member->event && counts_differ(peer, member, 0))
		finding->message = g_strdup_printf(
			"two copies in one group counted %s and %s, though they run together",
			tally_amount_text(peer->event, peer->estimate.scaled).text,
			tally_amount_text(peer->event, member->estimate.scaled).text);
	else
		finding->message = g_strdup_printf(
			"it ran for %.3f s, and %s in the same group for %.3f s",
			(double)member->facts.sum[SUM_RUNNING_NS] / NS_PER_S, peer->event,
			(double)peer->facts.sum[SUM_RUNNING_NS] / NS_PER_S);
	finding->advice = "trust no ratio from this group; tally-agent doctor tests this kernel's "
			  "grouping";
}

struct copies {
	const struct account *least, *most;
	unsigned count;
	bool scaled;
};

/* The extremes among an event's copies in other groups. Only its first copy counts any. */
static struct copies copies_of(const struct account *account)
{
	struct copies copies = { account, account, 1, account->estimate.state == COUNTER_SCALED };

	if (!comparable(account))
		return (struct copies){ account, account };
	for (size_t i = 0; i < account->n_peers; i++) {
		const struct account *peer = account->peers[i];

		if (peer->event != account->event || !comparable(peer))
			continue;
		if (peer->position < account->position)
			return (struct copies){ account, account };
		if (peer->group == account->group)
			continue;
		copies.count++;
		copies.scaled |= peer->estimate.state == COUNTER_SCALED;
		if (peer->estimate.scaled < copies.least->estimate.scaled)
			copies.least = peer;
		if (peer->estimate.scaled > copies.most->estimate.scaled)
			copies.most = peer;
	}
	return copies;
}

static struct harm measure_duplicates(const struct account *account)
{
	struct copies copies = copies_of(account);

	if (copies.count < 2)
		return tainted_if(false, account);

	/* Groups are enabled one after another, so the copies saw slightly different times. */
	double a_ns = copies.least->facts.sum[SUM_ENABLED_NS];
	double b_ns = copies.most->facts.sum[SUM_ENABLED_NS];
	double tolerance = fabs(a_ns - b_ns) / fmax(fmax(a_ns, b_ns), 1);

	if (copies.scaled)
		tolerance += SCALED_TOLERANCE;
	return tainted_if(counts_differ(copies.least, copies.most, tolerance), account);
}

static void explain_duplicates(const struct evidence *evidence, struct tally_finding *finding)
{
	struct copies copies = copies_of(evidence->worst);

	finding->message = g_strdup_printf(
		"%u copies of one event give from %s to %s", copies.count,
		tally_amount_text(finding->event, copies.least->estimate.scaled).text,
		tally_amount_text(finding->event, copies.most->estimate.scaled).text);
	finding->advice = copies.scaled ? "count fewer events at once, so that none is scaled"
					: "tally-agent doctor tests this kernel's counting";
}

struct excess {
	const struct tally_ratio_kind *kind;
	const struct account *denominator;
	double value;
};

static struct excess implausible_ratio_of(const struct account *account)
{
	for (size_t i = 0; comparable(account) && i < account->n_peers; i++) {
		const struct account *peer = account->peers[i];

		if (!comparable(peer) || peer->estimate.scaled < LEAST_DENOMINATOR)
			continue;

		struct excess excess = { tally_ratio_kind_of(account->event, peer->event), peer,
					 (double)account->estimate.scaled / peer->estimate.scaled };

		if (excess.kind && excess.value > excess.kind->most)
			return excess;
	}
	return (struct excess){ 0 };
}

static bool ran_longer_than_enabled(const struct account *account)
{
	double enabled_ns = account->facts.sum[SUM_ENABLED_NS];
	double running_ns = account->facts.sum[SUM_RUNNING_NS];

	return running_ns > enabled_ns &&
	       differ(running_ns, enabled_ns, CLOCK_TOLERANCE, CLOCK_SLACK_NS);
}

static struct harm measure_ratio(const struct account *account)
{
	return tainted_if(implausible_ratio_of(account).kind || ran_longer_than_enabled(account),
			  account);
}

static void explain_ratio(const struct evidence *evidence, struct tally_finding *finding)
{
	struct excess excess = implausible_ratio_of(evidence->worst);

	finding->advice = "count the two events alone, as one group; tally-agent doctor names "
			  "other holders of counters";
	if (!excess.kind) {
		finding->message = g_strdup("it ran for longer than it was enabled");
		finding->advice = "tally-agent doctor tests this kernel's scaling";
	} else if (excess.kind->is_share) {
		finding->message = g_strdup_printf("it is %s %s, which cannot be",
						   PERCENT(excess.value), excess.kind->description);
	} else {
		finding->message = g_strdup_printf("%.0f %s is more than any processor does",
						   excess.value, excess.kind->description);
	}
}

static u128 unscheduled_ns(const struct account *account)
{
	const u128 *sum = account->facts.sum;

	if (account->estimate.state == COUNTER_NOT_COUNTED)
		return sum[SUM_ENABLED_NS];
	if (account->estimate.state != COUNTER_SCALED)
		return 0;
	return MIN(sum[SUM_UNSCHEDULED_NS], sum[SUM_ENABLED_NS] - sum[SUM_RUNNING_NS]);
}

static struct harm measure_not_scheduled(const struct account *account)
{
	return (struct harm){ unscheduled_ns(account), account->facts.sum[SUM_ENABLED_NS] };
}

static void explain_not_scheduled(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct total *total = evidence->total;
	g_autofree char *reason = total->problem ? g_strconcat(": ", total->problem, NULL) : NULL;

	if (total->estimate.state == COUNTER_NOT_COUNTED)
		finding->message = g_strdup_printf(
			"it never got a counter, so its count is unknown%s", reason ?: "");
	else
		finding->message = g_strdup_printf(
			"it had no counter in whole intervals, %s of the time, which are "
			"extrapolated from the rest%s",
			PERCENT(evidence->share), reason ?: "");
	finding->advice = total->facts.flags & TALLY_FLAG(PINNED)
				  ? "pin fewer events; tally-agent doctor names other holders of "
				    "counters"
				  : "use smaller groups or fewer events; tally-agent doctor names "
				    "other holders of counters";
}

static struct harm measure_multiplexed(const struct account *account)
{
	const u128 *sum = account->facts.sum;
	struct harm harm = { 0, sum[SUM_ENABLED_NS] };

	if (account->estimate.state == COUNTER_SCALED)
		harm.amount = sum[SUM_ENABLED_NS] - sum[SUM_RUNNING_NS] - unscheduled_ns(account);
	return harm;
}

static void explain_multiplexed(const struct evidence *evidence, struct tally_finding *finding)
{
	const u128 *sum = evidence->total->facts.sum;

	finding->message =
		g_strdup_printf("it had a counter %s of the time, so its value is an estimate",
				PERCENT((double)sum[SUM_RUNNING_NS] / sum[SUM_ENABLED_NS]));
	finding->advice = "count fewer events at once, and take ratios from within one {group}";
}

static struct harm measure_interpolated(const struct account *account)
{
	const u128 *sum = account->facts.sum;

	return (struct harm){ sum[SUM_INTERPOLATED_NS], sum[SUM_COVERED_NS] };
}

static void explain_interpolated(const struct evidence *evidence, struct tally_finding *finding)
{
	finding->message = g_strdup_printf("the agent was stalled, so for %s of the time its "
					   "counts were read late and divided "
					   "among the windows; samples are at their own time",
					   PERCENT(evidence->share));
	finding->advice = "ask for a range that holds the whole stall, whose count is exact";
}

static struct harm measure_merged(const struct account *account)
{
	return tainted_if(account->facts.sum[SUM_CGROUPS_MERGED], account);
}

static void explain_merged(const struct evidence *evidence, struct tally_finding *finding)
{
	const u128 *sum = evidence->worst->facts.sum;

	finding->message = g_strdup_printf(
		"a host has about %s cgroups more than the agent's limit on accounts, so those are "
		"counted in their parents",
		NUMBER(sum[SUM_CGROUPS_MERGED] / MAX(sum[SUM_WINDOWS], 1)));
	finding->advice = "totals are whole; a capture of one cgroup has the limit to itself";
}

const struct rule counter_rules[] = {
	{ "group_skew", 0, 0.01, VERDICT_SUSPECT, OF_HOSTS, measure_group_skew,
	  explain_group_skew },
	{ "duplicates_disagree", 0, 0.01, VERDICT_SUSPECT, OF_HOSTS, measure_duplicates,
	  explain_duplicates },
	{ "implausible_ratio", 0, 0.01, VERDICT_SUSPECT, OF_HOSTS, measure_ratio, explain_ratio },
	{ "not_scheduled", 0, 0.01, VERDICT_DEGRADED, OF_HOSTS, measure_not_scheduled,
	  explain_not_scheduled },
	{ "multiplexed", 0.0005, 0.01, VERDICT_DEGRADED, OF_HOSTS, measure_multiplexed,
	  explain_multiplexed },
	{ "counts_interpolated", 0, INFINITY, VERDICT_SOUND, OF_HOSTS, measure_interpolated,
	  explain_interpolated },
	{ "limit_reached", 0, 0.20, VERDICT_DEGRADED, OF_HOSTS, measure_merged, explain_merged },
	{ 0 },
};
