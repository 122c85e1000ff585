/* The camera's memory: a file that the producer and the tests both map.
 * camera.py reads this list, so keep to one 8-byte field a line. */
#include <stdint.h>

typedef struct {
    /* Behind the GenICam nodes. */
    int64_t width;
    int64_t height;
    int64_t offset_x;
    int64_t offset_y;
    int64_t pixel_format;
    int64_t exposure_auto;
    double exposure_us;
    double gain_db;
    double fps;
    int64_t black_level;
    int64_t link_bytes_per_s;
    int64_t trigger_mode;
    int64_t trigger_source;
    int64_t rate_enabled;
    int64_t rate_auto;
    int64_t gain_raw;
    int64_t locked;
    int64_t acquiring;

    /* What kind of camera this is. */
    int64_t serial;
    int64_t sensor_width;
    int64_t sensor_height;
    int64_t frame_count;
    int64_t padding;
    int64_t image_offset;
    int64_t last_id;        /* Ids wrap after this one. 0: no ids. */
    int64_t tick_hz;        /* 0: no timestamps. */
    int64_t has_counter;
    int64_t memory_frames;  /* How many frames can wait in the camera for a buffer. */
    double top_fps;         /* The rate while the one that is set does not apply. */
    double rate_factor;     /* The true rate over the stated one. */
    int64_t foreign;        /* The producer is another maker's. */
    int64_t stop_after;     /* -1: never. */

    /* Written by the tests only. Requests are running totals, so that no write can be lost. */
    int64_t silent;
    int64_t garbled;
    int64_t absent;
    int64_t busy;
    int64_t cannot_stream;
    int64_t unplugs;
    int64_t unplugged_ns;
    int64_t clock_zero_ns;
    int64_t drops_asked;
    int64_t incompletes_asked;
    int64_t triggers_asked;
    int64_t jump_id;
    int64_t jumps_asked;

    /* Written by the producer only. */
    int64_t drops_done;
    int64_t incompletes_done;
    int64_t triggers_done;
    int64_t jumps_done;
    int64_t sent;
    int64_t starved;
    int64_t opens;
} Registers;
