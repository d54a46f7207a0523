// The screen with the pointer on it. To compare, it keeps only the pixels that differ from before.
uniform sampler2D screen, pointer, before;
uniform ivec2 rows;   // the screen's row that is on top, and 1 or -1 to go down
uniform ivec4 arrow;  // the pointer's rectangle
uniform ivec4 masks[MASKS];
uniform int mask_count;
uniform bool compare;
out vec4 result;

bool holds(ivec4 rect, ivec2 at) {
    return all(greaterThanEqual(at, rect.xy)) && all(lessThan(at, rect.xy + rect.zw));
}

void main() {
    ivec2 at = ivec2(gl_FragCoord.xy);
    vec3 colour = texelFetch(screen, ivec2(at.x, rows.x + rows.y * at.y), 0).rgb;
    if (holds(arrow, at)) {
        vec4 over = texelFetch(pointer, at - arrow.xy, 0);
        colour = min(over.rgb + colour * (1.0 - over.a), 1.0);
    }
    for (int n = 0; n < mask_count; n++)
        if (holds(masks[n], at)) colour = vec3(0.0);
    vec3 apart = abs(colour - texelFetch(before, at, 0).rgb);
    if (compare && all(lessThan(apart, vec3(0.75 / 255.0)))) discard;
    result = vec4(colour, 1.0);
}
