/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Windows of messages, for the cases that put them in other surroundings. */
#ifndef FT_BENCH_MESSAGES_H
#define FT_BENCH_MESSAGES_H

#include "bench/measure.h"

/* From client to server, on every link of the run. */
window_function window_fanin;

/* The same on one link, after which the client knows that it has arrived. */
window_function window_confirmed;

/* Both ways at once. */
window_function window_duplex;

#endif
