// Sixteen threads that each keep a table of strings, for as many rounds as the argument says. It is also what the
// benchmark compiles.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <regex>
#include <string>
#include <thread>
#include <vector>

using Table = std::map<unsigned, std::vector<std::string>>;

__attribute__((noinline)) static void fill(Table &table, unsigned key) {
  std::vector<std::string> words;
  for (unsigned count = 0; count < 1 + key % 4; count++) words.emplace_back(20 + key % 100, 'a');
  table[key % 2000] = std::move(words);
}

__attribute__((noinline)) static void join(Table &table, unsigned key) {
  std::string line;
  for (const std::string &word : table[key % 2000]) line += word;
  if (line.size() % 3 == 0) table.erase(key % 2000);
}

int main(int count, char **words) {
  if (count != 2 || !std::regex_match(words[1], std::regex("[0-9]+"))) return 2;
  int rounds = std::atoi(words[1]);
  std::vector<std::thread> threads;
  for (unsigned seed = 1; seed <= 16; seed++) {
    threads.emplace_back([=] {
      Table table;
      unsigned random = seed;
      for (int round = 0; round < rounds; round++) {
        random = random * 1664525 + 1013904223;
        fill(table, random >> 8);
        join(table, random >> 12);
      }
    });
  }
  for (std::thread &thread : threads) thread.join();
}
