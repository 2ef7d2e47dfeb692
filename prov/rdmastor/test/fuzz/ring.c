/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Fuzzes the shared-memory transport, under the workload of traffic.c. The
 * rings and sockets are real, while time and threads are simulated. It damages,
 * drops and forges frames, overwrites control words and doorbells, and damages
 * the handshake's messages and their descriptors.
 *
 * ASan does not see into a mapping, so this checks that a frame lies within its
 * ring. It also fails if the bystander's connection ends, or a descriptor
 * leaks.
 */
#include <dirent.h>

#include "bed/internal.h"
#include "fi/ep.h"
#include "fuzz/meddler.h"
#include "shm/shm.h"
#include "sim/core.h"

#define FRAME_TYPES (RS_SHM_REFUSED + 1)
/* A request, or a record's fixed part. */
#define SAMPLE_SIZE 48
#define MAX_SPARED 2

enum trick {
	/* These wait for a frame. */
	DAMAGE_START,
	DAMAGE_BYTES,
	DAMAGE_HEADER,
	RETYPE,
	RESIZE,
	DROP,
	/* These wait for a message of the handshake. */
	DAMAGE_MESSAGE,
	DAMAGE_INDEXES,
	DAMAGE_FDS,
	/* These happen at once. */
	FORGE,
	RUN_OFF_THE_END,
	DAMAGE_UNREAD,
	DAMAGE_CONTROL,
	DAMAGE_DOORBELL,
	HANG_UP,
	DONE
};

static struct state {
	/* The second endpoint's, from meddler_start() on. */
	struct rs_worker *worker;
	const struct rs_conn *spared[MAX_SPARED];
	size_t spared_count;
	size_t plan_count;
	struct plan {
		enum trick trick;
		struct step step;
	} plans[MAX_STEPS];
	/* The latest frame of each type. */
	struct sample {
		size_t len;
		char bytes[SAMPLE_SIZE];
	} samples[FRAME_TYPES];
} state;

static bool is_spared(const struct rs_conn *conn)
{
	return conn == state.spared[0] || conn == state.spared[1];
}

/* Half of the plans take whatever comes next. The plan is then done. */
static const struct step *next_plan(enum trick trick, unsigned int type,
				    unsigned int types)
{
	for (size_t i = 0; i < state.plan_count; i++) {
		struct plan *plan = &state.plans[i];

		if (plan->trick == trick &&
		    (plan->step.which > INT8_MAX ||
		     plan->step.which % types == type)) {
			plan->trick = DONE;
			meddler.has_meddled = true;
			return &plan->step;
		}
	}
	return NULL;
}

static void damage_in_place(const struct step *step, void *bytes, size_t len)
{
	step_damage(step, bytes, &len, len);
}

/* The transport spins for moments, which would never pass in simulated time. */
uint64_t __wrap_rs_now(void)
{
	return sim.now += 50;
}

/* Frames on their way */

bool __real_rs_shm_post(struct rs_shm_conn *conn, enum rs_shm_frame_type type,
			size_t len);

bool __wrap_rs_shm_post(struct rs_shm_conn *conn, enum rs_shm_frame_type type,
			size_t len)
{
	char *bytes = rs_ring_payload(&conn->tx);
	const size_t room = rs_max(len, rs_ring_room(&conn->tx, RS_SHM_CHUNK));
	const unsigned int kind = type;
	const struct step *step;
	bool is_delivered;

	if (!state.worker || is_spared(&conn->base))
		return __real_rs_shm_post(conn, type, len);
	state.samples[type].len = rs_min(len, SAMPLE_SIZE);
	memcpy(state.samples[type].bytes, bytes, state.samples[type].len);
	if (next_plan(DROP, kind, FRAME_TYPES))
		return true;
	while ((step = next_plan(DAMAGE_START, kind, FRAME_TYPES)))
		damage_in_place(step, bytes, rs_min(len, SAMPLE_SIZE));
	while ((step = next_plan(DAMAGE_BYTES, kind, FRAME_TYPES)))
		step_damage(step, bytes, &len, room);
	if ((step = next_plan(RESIZE, kind, FRAME_TYPES)))
		len = rs_min(room, step->how % 2 ? len + step->value % 64 - 32 :
						   step->value);
	if ((step = next_plan(RETYPE, kind, FRAME_TYPES)))
		type = step->how % (FRAME_TYPES + 1);
	is_delivered = __real_rs_shm_post(conn, type, len);
	if ((step = next_plan(DAMAGE_HEADER, kind, FRAME_TYPES)))
		damage_in_place(step, bytes - sizeof(union rs_shm_header),
				sizeof(union rs_shm_header));
	return is_delivered;
}

/* Writing into the mappings */

/* Enough copies to exceed what a peer may have outstanding. */
static void forge(struct rs_shm_conn *conn, const struct step *step)
{
	const unsigned int type = step->which % FRAME_TYPES;
	const struct sample *sample = &state.samples[type];

	for (size_t left = step->how % 4 ? 1 : 4 * RS_SHM_ANSWERS; left;
	     left--) {
		size_t room = rs_ring_room(&conn->tx, SAMPLE_SIZE);

		if (room == SIZE_MAX || room < SAMPLE_SIZE)
			return;
		memcpy(rs_ring_payload(&conn->tx), sample->bytes, sample->len);
		__real_rs_shm_post(conn, type, sample->len);
	}
}

/*
 * Empty frames that never wrap lead the reader on, to a last one of
 * any size.
 */
static void run_off_the_end(struct rs_shm_conn *conn, const struct step *step)
{
	const size_t last = sizeof(conn->tx.ring->frames) -
			    (size_t)(1 + step->at % 4 * (step->at % 256)) *
				    RS_LINE;
	struct rs_ring_writer forger = conn->tx;
	union rs_shm_header header = { .len = (uint16_t)step->value };

	forger.end = UINT32_MAX;
	while (forger.head % RS_RING_SPAN < last)
		rs_ring_publish(&forger, RS_SHM_RECORDS, 0, false);
	header.sequence = forger.sequence + 1;
	header.type = step->how % 2 ? RS_SHM_RECORDS :
				      step->which % FRAME_TYPES;
	*rs_ring_word(forger.ring, forger.head) = header.word;
	rs_shm_signal(conn);
}

/* Short messages bypass rs_shm_post(), and can be reached only so. */
static void damage_unread(struct rs_shm_conn *conn, const struct step *step)
{
	const size_t tail = rs_ring_load_tail(&conn->tx) % RS_RING_SPAN;

	if (tail < sizeof(conn->tx.ring->frames))
		damage_in_place(step, conn->tx.ring->frames + tail, RS_LINE);
}

static void damage_control(struct rs_shm_conn *conn, const struct step *step)
{
	uint64_t which = step->which;
	struct rs_ring *ring = &conn->rings->ring[take(&which, 2)];

	if (take(&which, 2))
		damage_in_place(step, (void *)&ring->tail, sizeof(ring->tail));
	else if (take(&which, 2))
		damage_in_place(step, (void *)&ring->awaited,
				sizeof(ring->awaited));
	else
		ring->state ^= 1U << step->value % 10;
	rs_shm_signal(conn);
}

/* The second endpoint's to the first, or NULL. */
static struct rs_shm_conn *open_conn(void)
{
	struct rs_conn *conn;

	rs_list_for_each(conn, &state.worker->conns, struct rs_conn, link)
		if (conn->state == RS_CONN_OPEN && !conn->iface->rail)
			return rs_shm_conn_of(conn);
	return NULL;
}

static void act(enum trick trick, const struct step *step)
{
	struct rs_shm_conn *conn = open_conn();

	if (!conn)
		return;
	meddler.has_meddled = true;
	if (trick == FORGE)
		forge(conn, step);
	else if (trick == RUN_OFF_THE_END)
		run_off_the_end(conn, step);
	else if (trick == DAMAGE_UNREAD)
		damage_unread(conn, step);
	else if (trick == DAMAGE_CONTROL)
		damage_control(conn, step);
	else if (trick == DAMAGE_DOORBELL)
		damage_in_place(step, conn->remote_doorbell,
				sizeof(*conn->remote_doorbell));
	else
		shutdown(conn->socket.fd, SHUT_RDWR);
}

void meddler_plan(const struct step *step, unsigned int kind)
{
	enum trick trick = kind < DONE ? kind : DAMAGE_START;

	if (trick < FORGE) {
		state.plans[state.plan_count++] = (struct plan){ trick, *step };
	} else {
		rs_guard(&state.worker->lock);
		act(trick, step);
	}
}

/* The socket */

/* A peer of the same user is trusted not to pose as another. */
static bool poses_as_another(const struct rs_shm_cm_message *damaged,
			     const struct rs_shm_cm_message *sound)
{
	for (size_t i = 0; i < bed_nodes.count; i++) {
		const struct bed_node *node = bed_nodes.items[i];
		const uint16_t port = rs_addr_port((const void *)&node->name);

		if (port == rs_addr_port(&damaged->from) &&
		    port != rs_addr_port(&sound->from))
			return true;
	}
	return false;
}

int __real_rs_shm_socket_send(int fd, const void *bytes, size_t len,
			      const int *fds, size_t count);

int __wrap_rs_shm_socket_send(int fd, const void *bytes, size_t len,
			      const int *fds, size_t count)
{
	const struct rs_shm_cm_message *sound = bytes;
	struct rs_shm_cm_message damaged[2] = { 0 };
	int others[RS_SHM_MAX_FDS];
	const struct step *step;

	if (!state.worker || len != sizeof(*sound))
		return __real_rs_shm_socket_send(fd, bytes, len, fds, count);
	damaged[0] = *sound;
	while ((step = next_plan(DAMAGE_MESSAGE, sound->type, RS_SHM_REJ + 1)))
		step_damage(step, damaged, &len, sizeof(damaged));
	if ((step = next_plan(DAMAGE_INDEXES, sound->type, RS_SHM_REJ + 1)))
		*(step->how % 2 ? &damaged->bit :
				  &damaged->data_len) = (uint8_t)step->at;
	if (poses_as_another(damaged, sound))
		damaged->from = sound->from;
	step = next_plan(DAMAGE_FDS, sound->type, RS_SHM_REJ + 1);
	if (step) {
		uint64_t how = step->how;

		for (size_t i = 0; i < RS_SHM_MAX_FDS; i++)
			others[i] = count && take(&how, 4) ?
					    fds[take(&how, count)] :
					    STDIN_FILENO;
		fds = others;
		count = take(&how, RS_SHM_MAX_FDS + 1);
	}
	return __real_rs_shm_socket_send(fd, damaged, len, fds, count);
}

/* Whatever name is dialled, the socket is one of this process's. */
static const char *own_space(void)
{
	static char space[32];

	snprintf(space, sizeof(space), "fuzz-%d", getpid());
	return space;
}

int __real_rs_shm_socket_bind(int fd, const char *space, union rs_addr *name);
int __real_rs_shm_socket_connect(int fd, const char *space,
				 const union rs_addr *name);

int __wrap_rs_shm_socket_bind(int fd, const char *space, union rs_addr *name)
{
	return __real_rs_shm_socket_bind(fd, own_space(), name);
}

int __wrap_rs_shm_socket_connect(int fd, const char *space,
				 const union rs_addr *name)
{
	return __real_rs_shm_socket_connect(fd, own_space(), name);
}

/* The verdict */

extern const struct rs_upcalls __real_rs_proto_upcalls;
struct rs_upcalls __wrap_rs_proto_upcalls;

static int receive(struct rs_peer *peer, const char *bytes, size_t len)
{
	char *exact;
	int err;

	if (!len)
		return __real_rs_proto_upcalls.receive(peer, bytes, len);
	/* After a failed handshake, the device may carry the traffic. */
	if (!peer->conn->iface->rail) {
		const struct rs_ring *ring =
			rs_shm_conn_of(peer->conn)->rx.ring;

		REQUIRE(bytes > ring->frames &&
				bytes + len <= (const char *)(ring + 1),
			"a frame is outside its ring");
	}
	exact = malloc(len);
	REQUIRE(exact);
	err = __real_rs_proto_upcalls.receive(peer, memcpy(exact, bytes, len),
					      len);
	free(exact);
	return err;
}

static void opened(struct rs_peer *peer)
{
	if (!state.worker) {
		REQUIRE(state.spared_count < MAX_SPARED &&
			!peer->conn->iface->rail);
		state.spared[state.spared_count++] = peer->conn;
	}
	__real_rs_proto_upcalls.opened(peer);
}

static void closed(struct rs_peer *peer, int err)
{
	REQUIRE(!state.worker || !is_spared(peer->conn),
		"the bystander's connection has ended: %s", strerror(-err));
	meddler.closings++;
	__real_rs_proto_upcalls.closed(peer, err);
}

__attribute__((constructor)) static void hook_upcalls(void)
{
	__wrap_rs_proto_upcalls = __real_rs_proto_upcalls;
	__wrap_rs_proto_upcalls.receive = receive;
	__wrap_rs_proto_upcalls.opened = opened;
	__wrap_rs_proto_upcalls.closed = closed;
}

void meddler_prepare(void)
{
	state = (struct state){ 0 };
	bed_set("SHM", "1");
	setenv("FI_PROVIDER", "rdmastor", 1);
	if (choose(2))
		sim_use_device(SIM_NO_DEVICE);
}

void meddler_start(struct bed_node *second)
{
	state.worker = &((struct rs_fi_ep *)second->ep)->proto->worker;
}

void meddler_stop(void)
{
	state.worker = NULL;
}

static size_t count_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	size_t count = 0;

	REQUIRE(dir);
	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t descriptors;

	/* The provider keeps one to spare, from its first socket on. */
	rs_shm_socket_close(rs_shm_socket_create());
	descriptors = count_descriptors();
	traffic_run(data, size);
	REQUIRE(count_descriptors() == descriptors, "a descriptor has leaked");
	return 0;
}
