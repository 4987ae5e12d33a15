#include "collector/query/replicas.h"

#include <math.h>

#include "tally/base/units.h"

#define JITTER 0.1 /* of an interval */
#define DRIFT 0.05 /* by which windows may be longer or shorter than the interval between them */
#define USUAL_INTERVAL_NS (15.0 * NS_PER_S)

static double interval_ns(const struct pushed_snapshots *snapshots)
{
	if (snapshots->covered_ns)
		return snapshots->covered_ns / (double)snapshots->count;
	if (snapshots->count < 2 || snapshots->end_ns == snapshots->first_ns)
		return USUAL_INTERVAL_NS;
	return (double)(snapshots->end_ns - snapshots->first_ns) / (double)(snapshots->count - 1);
}

static bool overlap(const struct pushed_snapshots *snapshots)
{
	return snapshots->covered_ns >
	       (1 + DRIFT) * (double)(snapshots->end_ns - snapshots->first_ns);
}

/* How many snapshots one process can have sent, from the first start to the last. */
struct turns {
	double least, most;
};

static struct turns turns_of(const struct pushed_snapshots *snapshots)
{
	double between = fmax(
		(double)(snapshots->end_ns - snapshots->first_ns) / interval_ns(snapshots) - 1, 0);

	return (struct turns){ fmax(floor(between - JITTER), 0), floor(between + JITTER) + 1 };
}

double replicas_count(const struct pushed_snapshots *all)
{
	if (!all->count || !overlap(all))
		return 1;

	struct turns turns = turns_of(all);
	double count = (double)all->count, mean = count / turns.most;

	/* A steady number of them falls short of the mean only by the turns at the edges. */
	return ceil(mean) * turns.least <= (1 + DRIFT) * count ? ceil(mean) : fmax(mean, 1);
}

double replicas_count_in(const struct pushed_snapshots *some, struct tally_range bucket,
			 const struct pushed_snapshots *all)
{
	if (!some->count || !some->covered_ns)
		return 1;

	struct turns turns = turns_of(some);
	double count = (double)some->count, each_ns = interval_ns(some);
	double fit = (double)(bucket.to_ns - bucket.from_ns) / each_ns;
	/* In the first and the last, some processes have had no turn yet. */
	bool is_inner =
		bucket.from_ns >= all->first_ns && (double)(all->end_ns - bucket.to_ns) >= each_ns;

	turns.most = fmin(turns.most, fmax(ceil(fit - JITTER), 1));
	if (is_inner)
		turns.least = fmax(turns.least, floor(fit + JITTER));

	double fewest = overlap(some) ? count / turns.most : 1;
	double most = turns.least ? count / turns.least : INFINITY;

	return fmax(fmax(fmin(replicas_count(all), most), fewest), 1);
}

struct tally_range replicas_life(const struct pushed_snapshots *all)
{
	return (struct tally_range){
		all->first_ns, all->end_ns + (all->covered_ns ? 0 : (int64_t)interval_ns(all))
	};
}

struct tally_range replicas_life_among(const struct pushed_snapshots *all,
				       struct tally_range everyone)
{
	struct tally_range life = replicas_life(all);
	double each_ns = interval_ns(all);

	if ((double)(life.from_ns - everyone.from_ns) < each_ns)
		life.from_ns = everyone.from_ns;
	/* Its next snapshot may be on its way. */
	if ((double)(everyone.to_ns - life.to_ns) < 1.5 * each_ns)
		life.to_ns = everyone.to_ns;
	return life;
}
