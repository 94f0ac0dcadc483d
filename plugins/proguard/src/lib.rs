//! `proguard`: gives obfuscated methods their own names, from R8's or ProGuard's mapping files.

mod mapping;
mod name;
mod retrace;

use mapping::{Class, Mapping, Stretch};
use name::JavaName;
use retrace::{Method, Place, Retraced};
use tracehost_sdk::{Result, Transform, context, decoding::path_in_package, transform::Frame};

/// The most frames that the host takes in the place of one.
const MAX_FRAMES: usize = 256;
/// The host removes a frame of this name, as R8's retrace does those that the compiler made.
const HIDDEN: &str = "[hidden]";

struct Proguard {
    mapping: Mapping,
}
tracehost_sdk::plugin!(Proguard: transform);

#[derive(serde::Deserialize)]
struct Options {
    mapping: Vec<String>,
}

impl Proguard {
    /// The file of `original`, a class that has code in `frame`. The frame's own is often a stand-in, `SourceFile`.
    fn file(&self, original: &str, frame: &Frame, class: &Class) -> String {
        let stated = self.mapping.source_file(original);
        let is_own_real = original == class.original && [".java", ".kt"].iter().any(|end| frame.file.ends_with(end));
        if stated.is_empty() {
            return if is_own_real { frame.file.clone() } else { String::new() };
        }
        path_in_package(original, stated)
    }

    /// Outermost first, and at least one.
    fn restore(&self, frame: &Frame, name: &JavaName, class: &Class) -> Vec<Frame> {
        let unplaced = |function| Frame { function, module: frame.module.clone(), file: String::new(), line: 0 };
        let with_types = |method: &str| name.with_types(method, &self.mapping);
        let Some(stretches) = class.methods.get(name.method) else {
            // A method that kept its name and its lines is not listed.
            let function = with_types(&format!("{}.{}", class.original, name.method));
            return vec![Frame { function, file: self.file(&class.original, frame, class), ..frame.clone() }];
        };
        let placed = |place: &Place| Frame {
            file: self.file(place.method.class(), frame, class),
            line: place.line.try_into().unwrap_or(0),
            ..unplaced(place.method.name.clone())
        };
        match (Method { mapping: &self.mapping, class, stretches }).retrace(frame.line as usize) {
            Retraced::Chain(chain) => {
                let mut frames: Vec<Frame> = chain.iter().take(MAX_FRAMES).map(placed).collect();
                // The frame's types are not those of a method that was inlined into it.
                let is_outermost = |stretch: &Stretch| stretch.outermost().name == frames[0].function;
                if stretches.iter().any(is_outermost) {
                    frames[0].function = with_types(&frames[0].function);
                }
                frames
            }
            Retraced::Ambiguous(methods) => {
                let names: Vec<&str> = methods.iter().map(|method| method.name.as_str()).collect();
                vec![unplaced(with_types(&names.join(" or ")))]
            }
            Retraced::Synthesized => vec![unplaced(HIDDEN.into())],
        }
    }
}

impl Transform for Proguard {
    type Options = Options;

    fn new(options: Options) -> Result<Self> {
        let mut mapping = Mapping::default();
        for (index, path) in options.mapping.iter().enumerate() {
            let bytes = context::read_file("mapping", index)?;
            let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
            mapping.load(path, &text)?;
        }
        Ok(Self { mapping })
    }

    fn rewrite(&mut self, frame: &Frame) -> Result<Vec<Frame>> {
        let Some(name) = JavaName::parse(&frame.function) else { return Ok(Vec::new()) };
        let Some(class) = self.mapping.classes.get(&name.class) else { return Ok(Vec::new()) };
        let mut frames = self.restore(frame, &name, class);
        if frames[0].function != HIDDEN {
            frames[0].function += name.mark;
        }
        Ok(frames)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::Harness;

    const MAPPING: &str = "\u{feff}# compiler: R8\r
shop.Cart -> a.b:\r
    1:3:int shop.Item.price():20:22 -> a\r
    1:3:int total():7 -> a\r
    4:4:int total():8:8 -> a\r
    void add(int) -> b\r
    void remove(long) -> b\r
";

    fn frames(mapping: &str, function: &str, line: u32) -> Vec<Frame> {
        let frame = Frame { function: function.into(), module: String::new(), file: String::new(), line };
        let options = Options { mapping: vec!["mapping.txt".into()] };
        let seen = Harness::default().user_file("mapping", mapping).transform::<Proguard>(options, &[frame]);
        assert_eq!((seen.result, seen.messages), (Ok(()), Vec::new()));
        seen.rewritten.concat()
    }

    fn rewritten(function: &str, line: u32) -> Vec<(String, u32)> {
        frames(MAPPING, function, line).into_iter().map(|frame| (frame.function, frame.line)).collect()
    }

    #[test]
    fn a_line_brings_back_the_inlined_methods() {
        assert_eq!(rewritten("a.b.a", 2), [("shop.Cart.total".into(), 7), ("shop.Item.price".into(), 21)]);
    }

    #[test]
    fn without_a_line_the_outermost_method_is_named_and_doubt_is_shown() {
        assert_eq!(rewritten("a.b.a", 0), [("shop.Cart.total".into(), 0)]);
        assert_eq!(rewritten("a.b.b", 0), [("shop.Cart.add or shop.Cart.remove".into(), 0)]);
        assert_eq!(rewritten("void a.b.run(int)", 0), [("void shop.Cart.run(int)".into(), 0)]);
        assert_eq!(rewritten("memcpy", 0), []);
    }

    const R8: &str = r#"# {"id":"com.android.tools.r8.mapping","version":"2.2"}
game.Board -> g.a:
# {"id":"sourceFile","fileName":"Board.kt"}
    int cache -> f
      # {"id":"com.android.tools.r8.synthesized"}
    0:0:int game.Tile.size():31:31 -> a
    0:0:int area():12 -> a
    1:3:int area():13:15 -> a
    0:65535:void game.Tile$Edge.flip():40:40 -> b
    0:65535:void turn(game.Board):20 -> b
    0:2:void game.Tile.clear():50:50 -> c
    0:2:void reset():60 -> c
    3:9:void reset():61:61 -> c
    1:1:void draw():0:0 -> d
      # {"id":"com.android.tools.r8.outlineCallsite","positions":{"1":7,"2":8},"outline":"Lg/c;a()V"}
    2:2:void draw():0:0 -> d
      # {'id':'com.android.tools.r8.outlineCallsite','positions':{'1':7,'2':9}}
    7:7:void game.Tile.paint():70:70 -> d
    7:7:void draw():80 -> d
    8:8:void game.Tile.paint():71:71 -> d
    8:8:void draw():80 -> d
    9:9:void draw():81:81 -> d
    1:1:void save(int):90:90 -> e
    1:1:void access$save(game.Board,int):0 -> e
      # {"id":"com.android.tools.r8.synthesized"}
    2:2:void save(int):91:91 -> e
    2:2:void access$save(game.Board,int):0 -> e
    0:0:void open():1:4 -> g
    0:0:void close():6:9 -> g
game.Board$$ExternalSyntheticLambda1 -> g.b:
# {"id":"sourceFile","fileName":"R8$$SyntheticClass"}
# {"id":"com.android.tools.r8.synthesized"}
    0:65535:void game.Board$$InternalSyntheticLambda$2$c0ffee$0.<init>():0:0 -> <init>
    1:2:void game.Board$$InternalSyntheticLambda$2$c0ffee$0.run():0:0 -> run
    3:5:void game.Board.lambda$start$0():25:25 -> run
    3:5:void game.Board$$InternalSyntheticLambda$2$c0ffee$0.run():0 -> run
    1:1:void game.Board.lambda$stop$1():27:27 -> call
    1:1:void call():0 -> call
    2:2:void game.Tile.lambda$drop$0():33:33 -> call
    2:2:void call():0 -> call
game.Board$$ExternalSyntheticOutline0 -> g.c:
    1:2:void m():0:1 -> a
      # {"id":"com.android.tools.r8.outline"}
game.Tile -> R8$$REMOVED$$CLASS$$0:
# {"id":"sourceFile","fileName":"Tiles.kt"}
"#;

    /// Each frame as `FUNCTION@FILE:LINE`, without its package.
    fn retraced(function: &str, line: u32) -> String {
        let describe = |frame: &Frame| format!("{}@{}:{}", frame.function, frame.file, frame.line);
        frames(R8, function, line)
            .iter()
            .map(describe)
            .collect::<Vec<_>>()
            .join(";")
            .replace("game.", "")
            .replace("game/", "")
    }

    #[test]
    fn the_ranges_for_no_line_and_for_every_line_are_inline_chains() {
        assert_eq!(retraced("g.a.a", 0), "Board.area@Board.kt:0;Tile.size@Tiles.kt:0");
        assert_eq!(retraced("g.a.a", 2), "Board.area@Board.kt:14");
        for line in [0, 77] {
            assert_eq!(retraced("g.a.b", line), "Board.turn@Board.kt:20;Tile$Edge.flip@Tiles.kt:40");
        }
    }

    #[test]
    fn a_range_that_merely_starts_at_zero_does_not_stand_for_its_method() {
        assert_eq!(retraced("g.a.c", 0), "Board.reset@Board.kt:0");
        assert_eq!(retraced("g.a.c", 99), "Board.reset@Board.kt:0");
    }

    #[test]
    fn methods_that_only_share_a_range_are_no_chain() {
        assert_eq!(retraced("g.a.g", 0), "Board.close or Board.open@:0");
    }

    #[test]
    fn what_the_compiler_made_gives_way_to_the_source_in_it() {
        assert_eq!(retraced("g.b.run", 0), "Board.lambda$start$0@Board.kt:0");
        assert_eq!(retraced("g.b.run", 4), "Board.lambda$start$0@Board.kt:25");
        assert_eq!(retraced("g.b.call", 0), "Board.lambda$stop$1 or Tile.lambda$drop$0@:0");
        assert_eq!(retraced("void g.a.e(g.a, int)", 2), "Board.save@Board.kt:91");
    }

    #[test]
    fn code_with_no_source_is_removed() {
        assert_eq!(retraced("g.b.<init>", 3), "[hidden]@:0");
        assert_eq!(retraced("g.c.a", 2), "[hidden]@:0");
    }

    #[test]
    fn a_call_of_an_outline_has_what_all_of_the_outlined_lines_share() {
        assert_eq!(retraced("g.a.d", 1), "Board.draw@Board.kt:80;Tile.paint@Tiles.kt:0");
        assert_eq!(retraced("g.a.d", 2), "Board.draw@Board.kt:0");
    }

    #[test]
    fn each_spelling_of_a_frame_is_restored_with_its_types_and_its_mark() {
        assert_eq!(retraced("g.a.c [DEDUPED]", 0), "Board.reset [DEDUPED]@Board.kt:0");
        assert_eq!(
            retraced("g.a[] g.a.c(int, g.a) [DEDUPED]", 0),
            "Board[] Board.reset(int, Board) [DEDUPED]@Board.kt:0"
        );
        assert_eq!(retraced("g/a.c", 3), "Board.reset@Board.kt:61");
    }
}
