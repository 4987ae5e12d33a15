#pragma once

#define TALLY_VERSION "0.1.0"
