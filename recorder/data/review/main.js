// Starts the page, once every other part listens for news.
import "./controls.js";
import "./search.js";
import { followLink } from "./links.js";

followLink();
