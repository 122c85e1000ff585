/* A GenTL 1.5 producer with one interface, one camera and one stream, for tests.
 * It finds `registers`, `camera.xml` and `<pixel format code>.raw` beside its own file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sensor.h"

typedef void *Handle;

enum {
    OK = 0, NOT_IMPLEMENTED = -1003, IN_USE = -1004, ACCESS_DENIED = -1005, IO = -1010,
    TIMEOUT = -1011, NOT_AVAILABLE = -1014, BAD_ADDRESS = -1015, TOO_SMALL = -1016,
    EXHAUSTED = -1020,
};
enum { STRING = 1, INT32 = 5, UINT64 = 8, POINTER = 10, BOOL8 = 11, SIZE = 12 };
enum { NEW_BUFFER_EVENT = 1 };

/* Only their addresses matter: they are the handles. */
static char the_system, the_interface, the_device, the_camera, the_stream, the_event;
static bool initialised;
static size_t announced, frames_size;

/* ---- Answers to the Get...Info calls, which all end in the same three parameters ---- */

#define ANSWER int32_t *type, void *out, size_t *size
#define VALUE(kind, c_type, value) answer(kind, &(c_type){value}, sizeof(c_type), type, out, size)
#define TEXT(text) answer(STRING, text, strlen(text) + 1, type, out, size)
#define NAME(text) answer(STRING, text, sizeof text, NULL, out, size)

static int answer(int32_t kind, const void *value, size_t length, ANSWER) {
    if (type) *type = kind;
    if (out && *size < length) return TOO_SMALL;
    if (out) memcpy(out, value, length);
    *size = length;
    return OK;
}

/* ---- Files ---- */

static const char *beside(const char *name) {
    static char path[4096];
    Dl_info library;
    dladdr(&the_system, &library);
    int folder = strrchr(library.dli_fname, '/') - library.dli_fname;
    snprintf(path, sizeof path, "%.*s/%s", folder, library.dli_fname, name);
    return path;
}

static void *map(const char *name, size_t *length) {
    int file = open(beside(name), O_RDWR);
    if (file < 0) return NULL;
    *length = lseek(file, 0, SEEK_END);
    void *memory = mmap(NULL, *length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

/* ---- Library and system ---- */

int GCInitLib(void) {
    size_t length;
    if (initialised) return IN_USE;
    if (!(reg = map("registers", &length))) return IO;
    initialised = true;
    return OK;
}

int GCCloseLib(void) {
    if (initialised) munmap((void *)reg, sizeof *reg);
    initialised = false;
    reg = NULL;
    return OK;
}

int GCGetInfo(int32_t what, ANSWER) {
    if (what == 1) return reg && reg->foreign ? TEXT("Another Maker") : TEXT("Meltwatch Ltd");
    return what <= 7 ? TEXT("Replay") : NOT_AVAILABLE;
}

int GCGetLastError(int32_t *code, char *out, size_t *size) { *code = IO; return NAME("replay"); }
int TLOpen(Handle *system) { *system = &the_system; return OK; }
int TLClose(Handle system) { return OK; }
int TLGetInfo(Handle system, int32_t what, ANSWER) { return GCGetInfo(what, type, out, size); }
int TLUpdateInterfaceList(Handle system, bool *changed, uint64_t timeout_ms) { return OK; }
int TLGetNumInterfaces(Handle system, uint32_t *count) { *count = 1; return OK; }
int TLGetInterfaceID(Handle system, uint32_t at, char *out, size_t *size) { return NAME("if"); }
int TLGetInterfaceInfo(Handle system, const char *id, int32_t what, ANSWER) { return TEXT("if"); }
int TLOpenInterface(Handle system, const char *id, Handle *h) { *h = &the_interface; return OK; }

/* ---- Interface and device ---- */

int DevGetInfo(Handle device, int32_t what, ANSWER) {
    char serial[24];
    snprintf(serial, sizeof serial, "R%lld", (long long)reg->serial);
    switch (what) {
    case 0: /* id */
    case 7: /* serial number */ return TEXT(serial);
    case 1: /* vendor */ return TEXT("meltwatch");
    case 2: /* model */ return TEXT("Replay");
    case 3: /* transport */ return TEXT("Custom");
    case 5: /* access: busy, or read and write */ return VALUE(INT32, int32_t, reg->busy ? 4 : 1);
    case 9: return reg->tick_hz ? VALUE(UINT64, uint64_t, reg->tick_hz) : NOT_AVAILABLE;
    default: return NOT_AVAILABLE;
    }
}

int IFClose(Handle interface) { return OK; }
int IFGetInfo(Handle interface, int32_t what, ANSWER) { return TEXT("if"); }
int IFUpdateDeviceList(Handle interface, bool *changed, uint64_t timeout_ms) { return OK; }
int IFGetNumDevices(Handle interface, uint32_t *count) { *count = !reg->absent; return OK; }

int IFGetDeviceID(Handle interface, uint32_t at, char *out, size_t *size) {
    return DevGetInfo(NULL, 0, NULL, out, size);
}

int IFGetDeviceInfo(Handle interface, const char *id, int32_t what, ANSWER) {
    return DevGetInfo(NULL, what, type, out, size);
}

int IFOpenDevice(Handle interface, const char *id, int32_t access, Handle *device) {
    if (reg->absent) return IO;
    if (reg->busy) return ACCESS_DENIED;
    unplugs_at_open = reg->unplugs;
    reg->locked = reg->acquiring = 0;
    reg->opens++;
    *device = &the_device;
    return OK;
}

int DevClose(Handle device) { return OK; }
int DevGetPort(Handle device, Handle *port) { *port = &the_camera; return OK; }
int DevGetNumDataStreams(Handle device, uint32_t *count) { *count = 1; return OK; }
int DevGetDataStreamID(Handle device, uint32_t at, char *out, size_t *size) { return NAME("ds"); }
int DevOpenDataStream(Handle device, const char *id, Handle *h) { *h = &the_stream; return OK; }

/* ---- Ports: only the camera has nodes ---- */

int GCGetPortInfo(Handle port, int32_t what, ANSWER) {
    return what >= 5 && what <= 10 ? NOT_AVAILABLE : TEXT("Device");
}

int GCGetNumPortURLs(Handle port, uint32_t *count) {
    *count = port == &the_camera;
    return *count ? OK : IO;
}

int GCGetPortURLInfo(Handle port, uint32_t at, int32_t what, ANSWER) {
    char url[4200];
    snprintf(url, sizeof url, "file://%s", beside("camera.xml"));
    return what == 0 ? TEXT(url) : NOT_AVAILABLE;
}

int GCReadPort(Handle port, uint64_t address, void *out, size_t *size) {
    if (lost()) return IO;
    if (address + *size > sizeof *reg) return BAD_ADDRESS;
    memcpy(out, (char *)reg + address, *size);
    return OK;
}

int GCWritePort(Handle port, uint64_t address, const void *value, size_t *size) {
    if (lost()) return IO;
    if (address + *size > offsetof(Registers, serial)) return BAD_ADDRESS;
    catch_up();
    bool was_acquiring = reg->acquiring;
    memcpy((char *)reg + address, value, *size);
    /* Like a real sensor, it exposes in whole steps and does not say so. */
    reg->exposure_us = 2 * (int64_t)(reg->exposure_us / 2);
    if (reg->acquiring && !was_acquiring) {
        due_ns = now_ns() + 1e9 / reg->fps;
        next_id = 1;
        held_count = 0;
    }
    return OK;
}

/* ---- Stream ---- */

int DSAnnounceBuffer(Handle stream, void *memory, size_t size, void *owner, Buffer **buffer) {
    if (announced == MAX_BUFFERS || !(*buffer = malloc(sizeof **buffer))) return EXHAUSTED;
    **buffer = (Buffer){.memory = memory, .size = size, .owner = owner};
    announced++;
    return OK;
}

int DSRevokeBuffer(Handle stream, Buffer *buffer, void **memory, void **owner) {
    if (memory) *memory = buffer->memory;
    if (owner) *owner = buffer->owner;
    free(buffer);
    announced--;
    return OK;
}

int DSQueueBuffer(Handle stream, Buffer *buffer) {
    catch_up();
    push(&empty, buffer);
    return OK;
}

int DSFlushQueue(Handle stream, int32_t how) { empty.count = filled.count = 0; return OK; }

int DSStartAcquisition(Handle stream, int32_t flags, uint64_t count) {
    char name[32];
    if (reg->cannot_stream) return IO;
    snprintf(name, sizeof name, "%lld.raw", (long long)reg->pixel_format);
    streaming = (frames = map(name, &frames_size));
    return streaming ? OK : IO;
}

int DSStopAcquisition(Handle stream, int32_t flags) {
    if (streaming) munmap((void *)frames, frames_size);
    streaming = false;
    return OK;
}

int DSClose(Handle stream) { return DSStopAcquisition(stream, 0); }

int DSGetInfo(Handle stream, int32_t what, ANSWER) {
    catch_up();
    switch (what) {
    case 0: /* id */ return TEXT("ds");
    case 3: return VALUE(SIZE, size_t, announced);
    case 4: /* queued */ return VALUE(SIZE, size_t, empty.count);
    case 5: /* awaiting delivery */
        if (!reg->has_counter) return NOT_IMPLEMENTED;
        return lost() ? IO : VALUE(SIZE, size_t, filled.count);
    case 7: return VALUE(SIZE, size_t, payload_size());
    case 8: /* grabbing */ return VALUE(BOOL8, bool, streaming);
    case 9: /* defines the payload size */ return VALUE(BOOL8, bool, true);
    case 10: /* transport */ return TEXT("Custom");
    case 12: /* fewest buffers */ return VALUE(SIZE, size_t, 1);
    default: return NOT_AVAILABLE;
    }
}

int DSGetBufferInfo(Handle stream, Buffer *buffer, int32_t what, ANSWER) {
    switch (what) {
    case 0: return VALUE(POINTER, void *, buffer->memory);
    case 1: return VALUE(SIZE, size_t, buffer->size);
    case 2: return VALUE(POINTER, void *, buffer->owner);
    case 3: /* timestamp in ticks */
        if (!reg->tick_hz) return NOT_AVAILABLE;
        return VALUE(UINT64, uint64_t, (__uint128_t)buffer->taken_ns * reg->tick_hz / 1000000000);
    case 7: return VALUE(BOOL8, bool, buffer->incomplete);
    case 9: /* filled */ return VALUE(SIZE, size_t, payload_size());
    case 10: return VALUE(SIZE, size_t, reg->width);
    case 11: return VALUE(SIZE, size_t, reg->height);
    case 14: return VALUE(SIZE, size_t, reg->padding);
    case 16: return reg->last_id ? VALUE(UINT64, uint64_t, buffer->id) : NOT_AVAILABLE;
    case 18: return VALUE(SIZE, size_t, reg->image_offset);
    case 19: /* payload type: image */ return VALUE(SIZE, size_t, 1);
    case 20: return VALUE(UINT64, uint64_t, reg->pixel_format);
    case 28: /* timestamp in ns */
        if (reg->tick_hz != 1000000000) return NOT_AVAILABLE;
        return VALUE(UINT64, uint64_t, buffer->taken_ns);
    default: return NOT_AVAILABLE;
    }
}

/* ---- The new-buffer event ---- */

int GCRegisterEvent(Handle source, int32_t kind, Handle *event) {
    *event = &the_event;
    return source == &the_stream && kind == NEW_BUFFER_EVENT ? OK : NOT_IMPLEMENTED;
}

int GCUnregisterEvent(Handle source, int32_t kind) { return OK; }
int EventFlush(Handle event) { filled.count = 0; return OK; }
int EventKill(Handle event) { return OK; }

int EventGetInfo(Handle event, int32_t what, ANSWER) {
    if (what == 0) return VALUE(INT32, int32_t, NEW_BUFFER_EVENT);
    return what >= 3 ? VALUE(SIZE, size_t, 2 * sizeof(void *)) : NOT_AVAILABLE;
}

int EventGetData(Handle event, void **out, size_t *size, uint64_t timeout_ms) {
    int64_t began_ns = now_ns();
    for (catch_up(); !lost() && !filled.count; catch_up()) {
        if ((uint64_t)(now_ns() - began_ns) / 1000000 >= timeout_ms) return TIMEOUT;
        usleep(50);
    }
    if (lost()) return IO;
    Buffer *buffer = pop(&filled);
    out[0] = buffer;
    out[1] = buffer->owner;
    *size = 2 * sizeof(void *);
    return OK;
}

/* ---- What the standard demands and no test needs ---- */

#define UNUSED(name) int name(void) { return NOT_IMPLEMENTED; }
UNUSED(GCGetPortURL) UNUSED(GCReadPortStacked) UNUSED(GCWritePortStacked) UNUSED(EventGetDataInfo)
UNUSED(DSAllocAndAnnounceBuffer) UNUSED(DSGetBufferID) UNUSED(DSGetBufferChunkData)
UNUSED(IFGetParentTL) UNUSED(DevGetParentIF) UNUSED(DSGetParentDev)
UNUSED(DSGetNumBufferParts) UNUSED(DSGetBufferPartInfo)
