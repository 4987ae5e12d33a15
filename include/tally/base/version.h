#pragma once

#define TALLY_VERSION "0.2.0"
