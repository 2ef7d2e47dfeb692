/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The provider's defaults are for many peers, and a client has one. */
#ifndef UTIL_TUNING_H
#define UTIL_TUNING_H

#include <stddef.h>

/*
 * Sizes it for one server that holds up to @keys keys at once, unless the user
 * has made those settings. Call it before fabric_open().
 */
void tune_provider(size_t keys);

#endif
