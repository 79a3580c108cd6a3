#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <string>

namespace wheelmill {

// Makes a second cell that wants the same cache entry wait for the first, and then find it there.
class Claims {
 public:
  // Waits until nobody else holds the key, and holds it while it lives.
  class Claim {
   public:
    Claim(Claims& claims, std::string key) : claims_(claims), key_(std::move(key)) {
      std::unique_lock lock(claims_.mutex_);
      has_waited_ = claims_.keys_.contains(key_);
      claims_.released_.wait(lock, [&] { return claims_.keys_.insert(key_).second; });
    }
    Claim(const Claim&) = delete;
    ~Claim() {
      const std::lock_guard lock(claims_.mutex_);
      claims_.keys_.erase(key_);
      claims_.released_.notify_all();
    }

    bool has_waited() const { return has_waited_; }

   private:
    Claims& claims_;
    const std::string key_;
    bool has_waited_ = false;
  };

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::set<std::string> keys_;
};

}  // namespace wheelmill
