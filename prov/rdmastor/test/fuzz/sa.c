/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Fuzzes a subnet administrator's replies, single ones and tables. Every
 * request must end. Its answer is the true one, or else one that a damaged
 * reply really gave and that a queue pair could be set up by.
 */
#include <infiniband/umad_sa.h>

#include "fuzz/steps.h"
#include "paths/asker.h"

#define REPLIES 4
#define SLOTS 512
#define HEADER_SIZE offsetof(struct umad_sa_packet, data)
#define ROOM (HEADER_SIZE + SIM_HOSTS * sizeof(struct ibv_path_record))

static unsigned int reply_count;
static struct iovec damaged[REPLIES];

/* In the provider's own buffer, ASan would not see a read beyond the reply. */
static void parse_alone(struct iovec reply)
{
	const struct rs_path_key key = key_to(1);
	struct ibv_path_record record;
	struct rs_sa_answer answer;

	if (!rs_sa_parse(&answer, reply.iov_base, reply.iov_len))
		return;
	REQUIRE(!answer.count || answer.status == RS_SA_ANSWERED);
	for (size_t i = 0; i < answer.count; i++)
		rs_sa_record(&answer, i, &key, &record);
}

static void damage(void *mad, size_t *len)
{
	const unsigned int number = reply_count++;

	if (!damage_nth(number, REPLIES, mad, len, ROOM))
		return;
	damaged[number] = (struct iovec){ malloc(*len), *len };
	memcpy(damaged[number].iov_base, mad, *len);
	parse_alone(damaged[number]);
}

static bool was_said(const struct ibv_path_record *record)
{
	for (const struct iovec *reply = damaged; reply < damaged + REPLIES;
	     reply++)
		if (reply->iov_len && memmem(reply->iov_base, reply->iov_len,
					     record, sizeof(*record)))
			return true;
	return false;
}

static bool was_refused(void)
{
	for (const struct iovec *reply = damaged; reply < damaged + REPLIES;
	     reply++)
		if (reply->iov_len >= sizeof(struct umad_hdr) &&
		    ((struct umad_hdr *)reply->iov_base)->status)
			return true;
	return false;
}

static void check_usable(const struct ibv_path_record *record,
			 const struct rs_path_key *key)
{
	const unsigned int mtu = record->mtu & RS_PATH_VALUE_MASK;
	const uint16_t lids[] = { be16toh(record->slid),
				  be16toh(record->dlid) };

	REQUIRE(rs_gid_equal(&record->sgid, &key->sgid) &&
		rs_gid_equal(&record->dgid, &key->dgid));
	REQUIRE((be16toh(record->pkey) & RS_PKEY_MASK) == key->pkey);
	REQUIRE(mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096);
	for (size_t i = 0; i < BED_COUNT(lids); i++)
		REQUIRE(lids[i] && lids[i] < 0xc000, "LID %#x", lids[i]);
}

static void check_answer(const struct rs_path_request *request,
			 unsigned int host)
{
	const struct ibv_path_record *record = &request->entry.record;
	const struct rs_path_entry truth = entry_to(host);

	if (request->status == RS_PATH_ABSENT) {
		REQUIRE(truth.is_absent || was_refused(), "host %u", host);
	} else if (truth.is_absent ||
		   memcmp(record, &truth.record, sizeof(*record)) != 0) {
		REQUIRE(was_said(record), "host %u", host);
		check_usable(record, &truth.key);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* The last is enough for a table. */
	static const unsigned int counts[] = { 1, 4, 36, 36 };
	struct sim_subnet *subnet;
	struct asker *asker;
	unsigned int hosts;
	uint64_t limit;

	input_load(data, size);
	sim_start(input.seed);
	subnet = sim_use_infiniband();
	subnet->tap = damage;
	hosts = CHOOSE_FROM(counts);
	/* The others are absent, so that the table is short or has gaps. */
	for (unsigned int host = 2 + choose(48); host <= SIM_HOSTS; host++)
		subnet->lids[host] = 0;
	reply_count = 0;

	asker = asker_open_alone(SLOTS);
	asker_ask(asker, hosts);
	for (limit = rs_now() + 120000 * RS_MSEC; asker->waiting;
	     asker_step(asker))
		REQUIRE(rs_now() < limit, "%zu never came", asker->waiting);
	for (unsigned int host = 1; host <= hosts; host++)
		check_answer(&asker->requests[host], host);
	asker_close(asker);

	for (size_t i = 0; i < REPLIES; i++)
		free(damaged[i].iov_base);
	memset(damaged, 0, sizeof(damaged));
	sim_stop();
	return 0;
}
