// main, Shape::area, the template `repeat`, and a lambda.
#include "spin.h"

namespace geometry
{
template <typename Work> FRAME void repeat(Work work)
{
	FOR_A_WHILE
	work();
}

struct Shape {
	FRAME virtual void area(int scale)
	{
		repeat([scale]() FRAME { sink = sink * sink + scale; });
	}
};
} // namespace geometry

int main(int argc, char **)
{
	geometry::Shape shape, *volatile any = &shape;

	any->area(argc);
}
