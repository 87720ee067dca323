// What a driver makes of a module's image, which is PTX or a fatbin that isn't compressed.
#pragma once
#include <stdint.h>
#include <string.h>

#include <string>
#include <vector>

namespace stand_in {
struct Image {
    std::string ptx;
    // The compute capabilities that it has machine code for.
    std::vector<int> machine_code;

    explicit Image(const char *bytes) {
        constexpr uint32_t FATBIN = 0xBA55ED50;
        constexpr uint16_t PTX_ENTRY = 1;
        if (field<uint32_t>(bytes, 0) != FATBIN) {
            ptx = bytes;
            return;
        }
        const char *entry = bytes + field<uint16_t>(bytes, 6), *end = entry + field<uint64_t>(bytes, 8);
        while (entry < end) {
            const char *payload = entry + field<uint32_t>(entry, 4);
            const size_t length = field<uint64_t>(entry, 8);
            if (field<uint16_t>(entry, 0) == PTX_ENTRY) {
                ptx.assign(payload, strnlen(payload, length));
            } else {
                machine_code.push_back(field<uint32_t>(entry, 28));
            }
            entry = payload + length;
        }
    }

    // Machine code runs on later minor versions of its own major one.
    bool has_machine_code_for(int capability) const {
        for (const int own : machine_code) {
            if (own / 10 == capability / 10 && own <= capability) return true;
        }
        return false;
    }

    int ptx_capability() const { return stoi(after(".target sm_")); }

    // The oldest driver that compiles the PTX: version 8.n came with CUDA 12.n, up to 8.8 with 12.9.
    int ptx_driver() const {
        const std::string version = after(".version ");
        const int major = stoi(version), minor = stoi(version.substr(version.find('.') + 1));
        return 1000 * (major + 4) + 10 * (major == 8 && minor >= 7 ? minor + 1 : minor);
    }

private:
    template <typename T> static T field(const char *bytes, size_t offset) {
        T value;
        memcpy(&value, bytes + offset, sizeof value);
        return value;
    }

    std::string after(const std::string &word) const { return ptx.substr(ptx.find(word) + word.size(), 8); }
};
} // namespace stand_in
