/* The camera behind the producer: it exposes frames on schedule into the buffers that are free.
 *
 * There is no thread. Every call that could see or change the queues first catches up with the
 * clock, which gives the same result and does not depend on the machine's load. */
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <time.h>

#include "registers.h"

enum { MAX_BUFFERS = 8192, FILLER = 0xEE };
enum { FREERUN = 2, FIXED_RATE = 3 }; /* Trigger sources that are no input. */

typedef struct {
    uint8_t *memory;
    size_t size;
    void *owner;
    uint64_t id, taken_ns;
    bool incomplete;
} Buffer;

typedef struct {
    uint64_t id, taken_ns;
    int64_t number;
} Exposure;

typedef struct {
    Buffer *slots[MAX_BUFFERS];
    size_t first, count;
} Queue;

static volatile Registers *reg;
static const uint8_t *frames; /* Whole-sensor pictures in the selected pixel format. */
static Queue empty, filled;
static bool streaming;
static int64_t unplugs_at_open;
static uint64_t next_id;
static double due_ns, link_free_ns;
static Exposure held[MAX_BUFFERS]; /* The camera's own memory. */
static size_t first_held, held_count;

static void push(Queue *queue, Buffer *buffer) {
    queue->slots[(queue->first + queue->count++) % MAX_BUFFERS] = buffer;
}

static Buffer *pop(Queue *queue) {
    queue->count--;
    return queue->slots[queue->first++ % MAX_BUFFERS];
}

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* A handle from before an unplug stays dead, even once the camera is back. */
static bool lost(void) { return reg->unplugs != unplugs_at_open; }

/* A PFNC code holds the bits that a pixel takes up in its third byte. */
static size_t bytes(int64_t pixels) { return pixels * (reg->pixel_format >> 16 & 0xFF) / 8; }

static size_t payload_size(void) {
    return reg->image_offset + (bytes(reg->width) + reg->padding) * reg->height;
}

static void read_out(uint8_t *to, int64_t number) {
    size_t stride = bytes(reg->sensor_width), row = bytes(reg->width), padding = reg->padding;
    size_t top = number % reg->frame_count * reg->sensor_height + reg->offset_y;
    const uint8_t *from = frames + top * stride + bytes(reg->offset_x);
    memset(to, FILLER, reg->image_offset);
    to += reg->image_offset;
    if (row == stride && !padding) {
        memcpy(to, from, row * reg->height);
        return;
    }
    for (int64_t y = 0; y < reg->height; y++, from += stride, to += row + padding) {
        memcpy(to, from, row);
        memset(to + row, FILLER, padding);
    }
}

static void deliver(Exposure exposure) {
    Buffer *buffer = pop(&empty);
    bool asked = reg->incompletes_done < reg->incompletes_asked;
    reg->incompletes_done += asked;
    buffer->id = exposure.id;
    buffer->taken_ns = exposure.taken_ns;
    buffer->incomplete = asked || reg->garbled || buffer->size < payload_size();
    if (!buffer->incomplete) read_out(buffer->memory, exposure.number);
    push(&filled, buffer);
}

/* Frames leave the camera's memory as fast as the link allows, while there are buffers. */
static void send_held(int64_t until_ns) {
    for (; held_count && empty.count && link_free_ns <= until_ns; held_count--) {
        deliver(held[first_held++ % MAX_BUFFERS]);
        link_free_ns += 1e9 * payload_size() / reg->link_bytes_per_s;
    }
    if (link_free_ns < until_ns) link_free_ns = until_ns;
}

static void expose(int64_t at_ns) {
    if (reg->silent || reg->sent == reg->stop_after) return;
    if (reg->jumps_done < reg->jumps_asked) {
        reg->jumps_done = reg->jumps_asked;
        next_id = reg->jump_id;
    }
    uint64_t id = next_id;
    /* GigE Vision's 16-bit ids skip 0. */
    next_id = id == (uint64_t)reg->last_id ? id == 0xFFFF : id + 1;

    Exposure exposure = {id, at_ns - reg->clock_zero_ns, reg->sent};
    send_held(at_ns);
    if (reg->drops_done < reg->drops_asked) {
        reg->drops_done++;
    } else if (empty.count && !held_count) {
        deliver(exposure);
    } else if (held_count < (size_t)reg->memory_frames) {
        held[(first_held + held_count++) % MAX_BUFFERS] = exposure;
    } else {
        reg->starved++;
    }
    reg->sent++;
}

static void catch_up(void) {
    if (!streaming || !reg->acquiring) return;
    /* It exposed until it was unplugged, whether or not anyone looked. */
    int64_t now = lost() ? reg->unplugged_ns : now_ns();
    if (reg->trigger_mode && reg->trigger_source < FREERUN) {
        for (; reg->triggers_done < reg->triggers_asked; reg->triggers_done++) expose(now);
    } else {
        bool freerun = reg->trigger_mode && reg->trigger_source == FREERUN;
        double fps = freerun || !reg->rate_enabled || reg->rate_auto ? reg->top_fps : reg->fps;
        double link_fps = (double)reg->link_bytes_per_s / payload_size();
        double period_ns = 1e9 / (fps < link_fps ? fps : link_fps) / reg->rate_factor;
        for (; due_ns <= now; due_ns += period_ns) expose(due_ns);
    }
    send_held(now);
}
